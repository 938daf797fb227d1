"""Papers' claims, measured again. Each module here is one entry of `currl reproduce`.

A module is named after its entry, with underscores for dashes. The first line of its docstring describes
it, and it defines `reproduce(setup: Setup) -> Outcome`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Setup:
    out: Path  # an empty folder, for anything besides the outcome
    seed: int = 0  # the first seed; an entry counts up from it
    data: Path | None = None  # the folder of data sets, for entries that need one
    quick: bool = False  # a few seconds that exercise the code; the claims then mean little


@dataclass(frozen=True)
class Claim:
    claim: str
    paper: str  # what the paper reports
    measured: float | str
    holds: bool


@dataclass(frozen=True)
class Outcome:
    claims: list[Claim]
    figure: Figure  # saved as figure.png
    scale: str  # seeds, steps and sizes, and how they differ from the paper's
    details: dict[str, Any] = field(default_factory=dict)  # the numbers behind the claims, as JSON values
