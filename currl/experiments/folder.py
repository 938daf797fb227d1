"""The folders of runs and comparisons."""

import itertools
import json
import platform
import re
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

from currl.errors import CurrlError
from currl.locking import LOCK_NAME, FolderLock
from currl.storage import FORMAT_VERSION, check_format, write_json

CONFIG = "config.json"
RESULT = "result.json"
RECORD = "record.npz"
CHECKPOINTS = "checkpoints"
COMPARISON = "comparison.json"
SUMMARY = "summary.json"

_DESCRIBED_PACKAGES = ("currl", "gymnasium", "numba", "numpy", "stable-baselines3", "torch")


def check_unused(out: str | Path | None) -> None:
    if out is None or not (path := Path(out)).exists():
        return
    if not path.is_dir() or not _is_empty(path):
        resumable = (path / CONFIG).exists() or (path / COMPARISON).exists()
        fix = f", or continue it with `currl resume {path}`" if resumable else ""
        raise CurrlError(f"{path} already exists, and is never overwritten. Choose another --out{fix}.")


def claim(out: str | Path | None, name: str) -> tuple[Path, FolderLock]:
    """Create and lock `out`, or by default runs/`name`, numbered if that is taken."""
    if out is None:
        for number in itertools.count(1):
            out = Path("runs", file_name(name if number == 1 else f"{name}-{number}"))
            try:
                out.mkdir(parents=True)
                break
            except FileExistsError:
                continue
    assert out is not None
    check_unused(out)
    Path(out).mkdir(parents=True, exist_ok=True)
    lock = FolderLock(Path(out))
    try:
        check_unused(out)  # another process may have held the lock first
    except CurrlError:
        lock.release()
        raise
    return Path(out), lock


def remove_if_unused(folder: Path) -> None:
    if _is_empty(folder):
        shutil.rmtree(folder)


def _is_empty(folder: Path) -> bool:
    """Apart from what a process leaves that is killed as it claims the folder."""
    return all(
        each.name in (LOCK_NAME, f".{CONFIG}.partial", f".{COMPARISON}.partial") for each in folder.iterdir()
    )


def file_name(text: str) -> str:
    """Users' text as one harmless part of a path."""
    return re.sub(r"[^\w.=+-]+", "_", text).lstrip(".")[:100] or "_"


def write_description(path: Path, **contents: Any) -> None:
    """What a folder was started with, and the versions that it takes to repeat that."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _DESCRIBED_PACKAGES}
    write_json(path, {"format": FORMAT_VERSION, **contents, "versions": versions})


def read_description(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise CurrlError(f"{path.parent} has no {path.name}. Give a folder that currl wrote for a run.")
    description = read_json(path)
    check_format(description.get("format"), path)
    return description


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise CurrlError(f"{path} is not valid JSON: {error}.") from None
