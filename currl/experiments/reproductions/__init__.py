"""Papers' claims, measured again: the entries of `currl reproduce`.

An entry is a function from a `Setup` to an `Outcome`. The first line of its module's docstring describes it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from currl.registry import Registry

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPRODUCTIONS: Registry[Callable[[Setup], Outcome]] = Registry(
    "reproduction",
    None,
    {
        "carml": "currl.experiments.reproductions.carml:reproduce",
        "diayn": "currl.experiments.reproductions.diayn:reproduce",
        "distillation": "currl.experiments.reproductions.distillation:reproduce",
        "exemplars": "currl.experiments.reproductions.exemplars:reproduce",
        "goal-gan": "currl.experiments.reproductions.goal_gan:reproduce",
        "learning-to-execute": "currl.experiments.reproductions.learning_to_execute:reproduce",
        "mazes": "currl.experiments.reproductions.mazes:reproduce",
        "progressive": "currl.experiments.reproductions.progressive:reproduce",
        "self-play": "currl.experiments.reproductions.self_play:reproduce",
        "sp-dtl": "currl.experiments.reproductions.sp_dtl:reproduce",
        "teachers": "currl.experiments.reproductions.teachers:reproduce",
        "transfer-difficulty": "currl.experiments.reproductions.transfer_difficulty:reproduce",
        "tscl-addition": "currl.experiments.reproductions.tscl_addition:reproduce",
    },
)


def example(name: str) -> str:
    """A file of the repository's envs/. Those that entries need are linked here, so wheels hold them."""
    return str(Path(__file__).with_name("envs") / f"{name}.py")


@dataclass(frozen=True)
class Setup:
    out: Path  # an empty folder, for anything besides the outcome
    seed: int = 0  # the first seed; an entry counts up from it
    data: Path | None = None  # the folder of data sets, for entries that need one
    quick: bool = False  # a few seconds that exercise the code; the claims then mean little

    def seeds(self, count: int, if_quick: int = 1) -> range:
        return range(self.seed, self.seed + (if_quick if self.quick else count))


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
