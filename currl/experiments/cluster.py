"""A comparison's runs on a Ray cluster, with no shared disk.

A run trains in a temporary folder on its node, and sends what changed there after each checkpoint. The
driver's copy is thus always a folder that can be resumed, and a lost run is sent out again with it.
"""

import contextlib
import queue
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from currl.errors import CurrlError
from currl.experiments import folder as names
from currl.experiments.jobs import Job, Show
from currl.experiments.problems import base_problem
from currl.experiments.progress import Status
from currl.locking import FolderLock
from currl.storage import replacing
from currl.wrappers.remote import import_ray

MAX_LOSSES = 5  # of one run, with no checkpoint in between
_UNREAD_MESSAGES = 4  # a run waits for a slow driver, so that checkpoints do not pile up in memory

Files = dict[str, bytes | None]  # all of a folder's files by relative path; None where unchanged


class FolderMirror:
    """Hands out a folder's changes, to be applied to a copy of it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._seen: dict[str, tuple[int, int]] = {}

    def paths(self) -> dict[str, Path]:
        found = (path for path in self.folder.rglob("[!.]*") if path.is_file())
        return {path.relative_to(self.folder).as_posix(): path for path in found}

    def changes(self) -> Files:
        files: Files = {}
        for name, path in self.paths().items():
            stamp = (path.stat().st_size, path.stat().st_mtime_ns)
            files[name] = None if self._seen.get(name) == stamp else path.read_bytes()
            self._seen[name] = stamp
        return files

    def apply(self, files: Files) -> None:
        # A checkpoint counts on the events before it, and a result on everything.
        for name in sorted(
            files,
            key=lambda name: (name == names.RESULT, name.startswith(names.CHECKPOINTS), name != names.CONFIG),
        ):
            if (content := files[name]) is not None:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(self.folder / name) as file:
                    file.write(content)
        for name, path in self.paths().items():
            if name not in files:
                path.unlink()


@dataclass
class _Attempt:
    job: Job
    losses: int = 0
    lock: FolderLock | None = None


class Cluster:
    def __init__(self, address: str) -> None:
        self._ray = ray = import_ray()
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            try:
                ray.init(address, logging_level="error", include_dashboard=False)
            except (ConnectionError, ValueError) as error:
                raise CurrlError(
                    f"No Ray cluster answers at {address}: {error} Start one with `ray start`."
                ) from None
        self._running: dict[Any, _Attempt] = {}

    def check(self, jobs: list[Job]) -> None:
        with self._own_errors():
            self._ray.get([self._ray.remote(_check).remote(job, _source(job)) for job in jobs])

    def run(self, jobs: list[Job], show: Show) -> None:
        errors = self._ray.exceptions
        lost = (
            errors.WorkerCrashedError,
            errors.NodeDiedError,
            errors.ObjectLostError,
            errors.LocalRayletDiedError,
            errors.OutOfMemoryError,
        )
        for job in jobs:
            self._submit(_Attempt(job))
        while self._running:
            (stream,), _ = self._ray.wait(list(self._running), fetch_local=False)
            attempt = self._running[stream]
            try:
                with self._own_errors():
                    status, files = self._ray.get(next(stream))
            except lost:
                del self._running[stream]
                self._retry(attempt)
                continue
            if files is not None:
                attempt.job.folder.mkdir(parents=True, exist_ok=True)
                attempt.lock = attempt.lock or FolderLock(attempt.job.folder)
                FolderMirror(attempt.job.folder).apply(files)
                attempt.losses = 0
            if status.finished:
                self._release(self._running.pop(stream))
            show(attempt.job.name, status)

    def _submit(self, attempt: _Attempt) -> None:
        job = attempt.job
        # Ray's own retry would start from the files that the first attempt was given.
        options = {"max_retries": 0, "_generator_backpressure_num_objects": _UNREAD_MESSAGES}
        task = self._ray.remote(_run).options(num_cpus=job.config.threads, **options)
        self._running[task.remote(job, _source(job), FolderMirror(job.folder).changes())] = attempt

    def _retry(self, attempt: _Attempt) -> None:
        attempt.losses += 1
        if attempt.losses >= MAX_LOSSES:
            self._release(attempt)
            raise CurrlError(
                f"{attempt.job.name} lost its worker {MAX_LOSSES} times running. See whether the nodes run "
                "out of memory, then use `currl resume`."
            )
        print(f"{attempt.job.name} lost its worker, and goes on from its last checkpoint.", file=sys.stderr)
        self._submit(attempt)

    @staticmethod
    def _release(attempt: _Attempt) -> None:
        if attempt.lock is not None:
            attempt.lock.release()

    @contextlib.contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except self._ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, CurrlError):
                raise error.cause from None
            raise

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        for stream, attempt in self._running.items():
            self._ray.cancel(stream, force=True)
            self._release(attempt)
        if self._owns_connection:
            self._ray.shutdown()


def _source(job: Job) -> bytes | None:
    """The problem's Python file, which the nodes do not have."""
    is_file = job.problem is None and str(job.config.env).lower().endswith(".py")
    return Path(str(job.config.env)).read_bytes() if is_file else None


@contextlib.contextmanager
def _on_this_node(job: Job, source: bytes | None) -> Iterator[Job]:
    with tempfile.TemporaryDirectory(prefix="currl-") as scratch:
        if source is not None:
            path = Path(scratch, Path(str(job.config.env)).name)
            path.write_bytes(source)
            job = replace(job, problem=base_problem(job.config.updated(env=str(path))))
        yield replace(job, folder=Path(scratch, "run"))


def _check(job: Job, source: bytes | None) -> None:
    with _on_this_node(job, source) as job:
        job.check()


def _run(job: Job, source: bytes | None, files: Files) -> Iterator[tuple[Status, Files | None]]:
    messages: queue.Queue[tuple[Status, Files | None] | None] = queue.Queue(_UNREAD_MESSAGES)
    abandoned = threading.Event()
    with _on_this_node(job, source) as job, ThreadPoolExecutor(1) as thread:
        mirror = FolderMirror(job.folder)
        mirror.apply(files)

        def send(_: str, status: Status) -> None:
            if abandoned.is_set():
                raise KeyboardInterrupt
            messages.put((status, mirror.changes() if status.saved else None))

        running = thread.submit(job.run, send)
        running.add_done_callback(lambda _: messages.put(None))
        try:
            while message := messages.get():
                yield message
        finally:
            abandoned.set()
            while not messages.empty():  # the run may be waiting for room
                messages.get()
        running.result()
