"""The folders of runs and comparisons."""

import contextlib
import json
import platform
import re
import shlex
import shutil
import sys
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
PICTURES = "pictures"
COMPARISON = "comparison.json"
SUMMARY = "summary.json"

_MAX_NAME = 100  # characters
_DESCRIBED_PACKAGES = ("currl", "gymnasium", "numba", "numpy", "stable-baselines3", "torch")


def check_unused(out: str | Path | None) -> None:
    if out is None or not (path := Path(out)).exists():
        return
    if not path.is_dir() or not _is_empty(path):
        fix = f", or continue it with `{resume_command(path)}`" if _is_resumable(path) else ""
        raise CurrlError(f"{path} already exists, and is never overwritten. Choose another --out{fix}.")


def _is_resumable(folder: Path) -> bool:
    return (folder / CONFIG).exists() or (folder / COMPARISON).exists()


def resume_command(folder: Path) -> str:
    return f"currl resume {shlex.quote(str(folder))}"


def announce(folder: Path) -> None:
    print(
        f"Writing to {folder}. If this is stopped, `{resume_command(folder)}` continues it.", file=sys.stderr
    )


def claim(out: str | Path | None, name: str) -> tuple[Path, FolderLock]:
    """Create and lock `out`, or by default runs/`name`, numbered if that is taken."""
    check_unused(out)
    try:
        folder = _new_folder(name) if out is None else Path(out)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CurrlError(f"Cannot create {error.filename}: {error.strerror}. Choose another --out.") from None
    lock = FolderLock(folder)
    try:
        check_unused(folder)  # another process may have held the lock first
    except CurrlError:
        lock.release()
        raise
    return folder, lock


def _new_folder(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    number = 1
    while True:
        folder = Path("runs", file_name(name, f"-{number}" if number > 1 else ""))
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            return folder
        number += 1


def remove_if_unused(folder: Path) -> None:
    if _is_empty(folder):
        shutil.rmtree(folder)


def _is_empty(folder: Path) -> bool:
    """Apart from what a process leaves that is killed as it claims the folder."""
    return all(
        each.name in (LOCK_NAME, f".{CONFIG}.partial", f".{COMPARISON}.partial") for each in folder.iterdir()
    )


def file_name(text: str, ending: str = "") -> str:
    """Users' text as one harmless part of a path. A long one is cut short before its `ending`."""
    return (re.sub(r"[^\w.=+-]+", "_", text).lstrip(".")[: _MAX_NAME - len(ending)] or "_") + ending


def write_description(path: Path, **contents: Any) -> None:
    """What a folder was started with, and the versions that it takes to repeat that."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _DESCRIBED_PACKAGES}
    write_json(path, {"format": FORMAT_VERSION, **contents, "versions": versions})


def read_description(path: Path) -> dict[str, Any]:
    if not path.parent.is_dir():
        raise CurrlError(f"There is no folder {path.parent}. Check the path.")
    if not path.is_file():
        inside = sorted(filter(_is_resumable, path.parent.iterdir()), key=lambda each: each.stat().st_mtime)
        fix = f"Did you mean {inside[-1]}?" if inside else "Give a folder that currl wrote for a run."
        raise CurrlError(f"{path.parent} has no {path.name}. {fix}")
    description = read_json(path)
    if not isinstance(description, dict) or not {"format", "versions"} <= description.keys():
        raise CurrlError(f"currl did not write {path}. Give a folder that it wrote for a run.")
    check_format(description["format"], path)
    return description


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise CurrlError(f"{path} is not valid JSON: {error}.") from None
