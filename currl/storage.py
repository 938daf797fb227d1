"""States on disk: a NumPy archive with a JSON description. Reading one runs no code."""

import contextlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from currl.errors import CurrlError
from currl.state import State

FORMAT_VERSION = 2  # a part whose state has changed since format 1 migrates it in `load_state_dict`
KEPT_CHECKPOINTS = 2


class DamagedFile(CurrlError):
    """A stored state that cannot be read."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that is, at every moment, either its old self or whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")


def write_state(path: Path, state: State) -> None:
    arrays: list[np.ndarray] = []
    description = json.dumps({"format": FORMAT_VERSION, "state": _described(state, arrays)})
    with replacing(path) as file:
        np.savez(file, *arrays, description=np.frombuffer(description.encode(), np.uint8))


def read_state(path: Path) -> State:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            description = json.loads(archive["description"].tobytes())
            check_format(description["format"], path)
            return _rebuilt(description["state"], archive)
    except CurrlError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError) as error:
        raise DamagedFile(f"{path} is damaged ({error}).") from None


def check_format(version: int, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise CurrlError(
            f"{path} has format {version}, but this currl reads 1 to {FORMAT_VERSION}. Upgrade currl."
        )


class Checkpoints:
    """A folder of states named by their step count, of which the newest two are kept."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._damaged: list[Path] = []

    def paths(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob(f"steps-{'[0-9]' * 13}.npz"))

    def newest_steps(self) -> int:
        return max(map(_steps_of, self.paths()), default=0)

    def save(self, steps: int, state: State) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        while self._damaged:  # or they would count among the newest, and push out a good one
            damaged = self._damaged.pop()
            damaged.replace(damaged.with_suffix(".damaged"))
        path = self.folder / f"steps-{steps:013d}.npz"
        if later := [each for each in self.paths() if each > path]:
            raise CurrlError(f"{later[-1]} is further on than this run. Load it, or save to another folder.")
        write_state(path, state)
        for old in self.paths()[:-KEPT_CHECKPOINTS]:
            old.unlink()
        return path

    def load(self) -> tuple[State, str]:
        """The newest state that is whole, and a sentence that says which it is."""
        self._damaged = []
        notes = []
        for path in reversed(self.paths()):
            try:
                state = read_state(path)
            except DamagedFile as error:
                self._damaged.append(path)
                notes.append(str(error))
            else:
                return state, " ".join(
                    [*notes, f"Continuing from the checkpoint at step {_steps_of(path):,}: {path}"]
                )
        fix = "Restore one from a backup, or delete that folder to start from step 0." if notes else ""
        raise CurrlError(" ".join([*notes, f"{self.folder} holds no usable checkpoint.", fix]).strip())


def _steps_of(path: Path) -> int:
    return int(path.stem.removeprefix("steps-"))


def _described(value: Any, arrays: list[np.ndarray]) -> Any:
    """`value` in JSON's terms. All that JSON lacks is a one-key object naming its kind."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.hasobject:
            return {"objects": [value.shape, _described(value.ravel().tolist(), arrays)]}
        arrays.append(np.asarray(value))
        return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_described(each, arrays) for each in value]
    if isinstance(value, dict):
        return {"dict": [[_described(key, arrays), _described(each, arrays)] for key, each in value.items()]}
    if isinstance(value, tuple | set | bytes):
        kind = "tuple" if isinstance(value, tuple) else "set" if isinstance(value, set) else "bytes"
        return {kind: _described(list(value), arrays)}
    if hasattr(value, "detach"):  # a torch tensor, known without importing torch
        dtype = str(value.dtype).removeprefix("torch.")
        tensor = value.float() if dtype == "bfloat16" else value  # which NumPy lacks
        return {"tensor": [dtype, _described(tensor.numpy(force=True), arrays)]}
    raise CurrlError(
        f"A state holds a {type(value).__name__}, which cannot be saved without pickling. Keep to arrays, "
        "tensors and plain values in state_dict(), and rebuild other objects in the constructor."
    )


def _rebuilt(value: Any, archive: Any) -> Any:
    if isinstance(value, list):
        return [_rebuilt(each, archive) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "scalar"):
        array = archive[f"arr_{content}"]
        return array if kind == "array" else array[()]
    content = _rebuilt(content, archive)
    if kind == "objects":
        return np.fromiter(content[1], object, len(content[1])).reshape(content[0])
    if kind == "tensor":
        import torch

        return torch.from_numpy(content[1]).to(getattr(torch, content[0]))
    return {"dict": dict, "tuple": tuple, "set": set, "bytes": bytes}[kind](content)
