"""`currl reproduce`: run one entry of `reproductions`, and store its figure and claims."""

import ast
import importlib.util
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from currl.errors import check_integer
from currl.experiments import folder as names
from currl.experiments.reproductions import REPRODUCTIONS, Setup
from currl.storage import write_json


def reproduction_names() -> dict[str, str]:
    """Each entry's name and one-line description, read without importing it."""
    return {name: _first_line(REPRODUCTIONS.module_of(name)) for name in REPRODUCTIONS}


def _first_line(module: str) -> str:
    spec: Any = importlib.util.find_spec(module)
    return (ast.get_docstring(ast.parse(spec.loader.get_source(module))) or "").split("\n")[0]


def reproduce(
    name: str,
    *,
    data: str | Path | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    quick: bool = False,
) -> dict[str, Any]:
    """Returns the contents of result.json, with the `folder` that holds it and figure.png."""
    check_integer("seed", seed, 0, 2**31 - 1)
    entry = REPRODUCTIONS[name]
    folder, lock = names.claim(out, f"reproduce-{name}")
    start = time.monotonic()
    try:
        with lock:
            outcome = entry(Setup(folder, seed, Path(data) if data else None, quick))
            result = _plain(
                {
                    "name": name,
                    "seed": seed,
                    "quick": quick,
                    "scale": outcome.scale,
                    "seconds": time.monotonic() - start,
                    "claims": [asdict(claim) for claim in outcome.claims],
                    "details": outcome.details,
                }
            )
            write_json(folder / names.RESULT, result)
            outcome.figure.savefig(
                folder / "figure.png", dpi=110, bbox_inches="tight"
            )  # which clips no label
    except BaseException:
        names.remove_if_unused(folder)
        raise
    return {**result, "folder": folder}


def _plain(value: Any) -> Any:
    """NumPy's values as Python's, and null for the numbers that JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
