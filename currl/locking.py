"""One process to a folder."""

from pathlib import Path

from filelock import FileLock, Timeout

from currl.errors import CurrlError

LOCK_NAME = ".lock"


class FolderLock:
    """Held from construction until released. The system frees it when its process dies."""

    def __init__(self, folder: Path) -> None:
        # One lock a process: a notebook that was interrupted may still hold the last one.
        self._lock = FileLock(folder.resolve() / LOCK_NAME, thread_local=False, is_singleton=True)
        try:
            self._lock.acquire(timeout=1)
        except Timeout:
            raise CurrlError(f"Another process is using {folder}. Wait for it to end, or stop it.") from None

    def release(self) -> None:
        self._lock.release(force=True)

    def __enter__(self) -> "FolderLock":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
