"""`currl reproduce`: run one entry of `reproductions`, and store its figure and claims."""

import ast
import importlib
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from currl.errors import check_integer, unknown
from currl.experiments import folder as names
from currl.experiments import reproductions
from currl.storage import write_json


def reproduction_names() -> dict[str, str]:
    """Each entry's name and one-line description, read without importing it."""
    return {
        path.stem.replace("_", "-"): (ast.get_docstring(ast.parse(path.read_bytes())) or "").split("\n")[0]
        for path in sorted(Path(reproductions.__file__).parent.glob("[!_]*.py"))
    }


def reproduce(
    name: str,
    *,
    data: str | Path | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    quick: bool = False,
) -> dict[str, Any]:
    """Returns the contents of result.json, with the `folder` that holds it and figure.png."""
    if name not in reproduction_names():
        raise unknown("reproduction", name, reproduction_names())
    check_integer("seed", seed, 0)
    entry = importlib.import_module(f"{reproductions.__name__}.{name.replace('-', '_')}")
    folder, lock = names.claim(out, f"reproduce-{name}")
    start = time.monotonic()
    try:
        with lock:
            outcome = entry.reproduce(reproductions.Setup(folder, seed, Path(data) if data else None, quick))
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
            outcome.figure.savefig(folder / "figure.png", dpi=110)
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
