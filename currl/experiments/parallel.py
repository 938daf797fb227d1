"""Independent jobs side by side, one process and one thread each.

Workers are fresh interpreters, so a calling script needs no `__main__` guard. Each watches its input: when
the parent closes that, or dies, the worker is interrupted as by Ctrl-C, and so saves its run and ends.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import ContextVar
from typing import IO, Any, Self, TypeVar

import cloudpickle

from currl.errors import CurrlError, check_integer

T = TypeVar("T")
Listener = Callable[..., None]

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_WORKER = "import sys; sys.path[:] = sys.argv[1:]; from currl.experiments.parallel import serve; serve()"


def _ignore(*message: Any) -> None:
    pass


_listener: ContextVar[Listener] = ContextVar("listener", default=_ignore)


def usable_cores() -> int:
    if chosen := os.environ.get("CURRL_WORKERS"):
        return check_integer("CURRL_WORKERS", int(chosen) if chosen.isdecimal() else chosen, 1)
    import joblib

    return joblib.cpu_count()  # which heeds a container's quota too


@contextlib.contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """Small networks gain nothing from threads, and runs side by side would fight over them."""
    import threadpoolctl
    import torch

    previous = torch.get_num_threads()
    try:
        with threadpoolctl.threadpool_limits(threads):
            torch.set_num_threads(threads)
            yield
    finally:
        torch.set_num_threads(previous)


def notify(*message: Any) -> None:
    """From inside a job, call the `listener` that `Workers.map` was given."""
    _listener.get()(*message)


def parallel_map(function: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> list[T]:
    """`function(*job)` for each job, in order, on all cores."""
    jobs = list(jobs)
    with Workers(min(usable_cores(), len(jobs))) as workers:
        return workers.map(function, jobs)


class Workers:
    """`count` processes, or for a count of one this process itself."""

    def __init__(self, count: int) -> None:
        self._processes = [_Worker() for _ in range(count if count > 1 else 0)]
        self._threads = ThreadPoolExecutor(max(count, 1))
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for process in self._processes:
            self._idle.put(process)

    def map(self, function: Callable[..., T], jobs: list[tuple], listener: Listener = _ignore) -> list[T]:
        """The first error is raised at once; leaving the `with` block then interrupts the other jobs."""
        if not self._processes:
            token = _listener.set(listener)
            try:
                return [function(*job) for job in jobs]
            finally:
                _listener.reset(token)
        futures = [self._threads.submit(self._call, function, job, listener) for job in jobs]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]

    def _call(self, function: Callable[..., T], job: tuple, listener: Listener) -> T:
        process = self._idle.get()
        try:
            return process.call(function, job, listener)
        finally:
            self._idle.put(process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.interrupt()
        self._threads.shutdown()
        for process in self._processes:
            process.wait()


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-c", _WORKER, *sys.path]
        pipe = subprocess.PIPE
        self._process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | _ONE_THREAD)

    def call(self, function: Callable[..., T], job: tuple, listener: Listener) -> T:
        try:
            _send(self._process.stdin, cloudpickle.dumps((function, job)))
            while (reply := pickle.load(self._process.stdout))[0] == "message":
                listener(*reply[1])
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise CurrlError(
                f"A worker process died (status {self._process.wait()}), perhaps for lack of memory. "
                "`currl resume` goes on from the last checkpoints, and `--workers 1` needs less memory."
            ) from None
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def interrupt(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()

    def wait(self) -> None:
        self._process.stdout.close()
        self._process.wait()


def _send(pipe: IO[bytes], value: Any) -> None:
    pipe.write(cloudpickle.dumps(value))
    pipe.flush()


def _sendable(error: BaseException) -> BaseException:
    """The error being handled, with its traceback, in a form that the parent can rebuild."""
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:  # such as one whose constructor takes other arguments than its message
        error = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, CurrlError):
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
    return error


def serve() -> None:
    """A worker's main function."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a job prints must stay out of the replies
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_jobs() -> None:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                jobs.put(pickle.load(requests))
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def reply(*message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # the parent is gone, and the interrupt on its way
            _send(replies, message)

    _listener.set(lambda *message: reply("message", message))
    try:
        threading.Thread(target=read_jobs, daemon=True).start()
        while True:
            request = jobs.get()
            try:
                function, job = pickle.loads(request)
                reply("result", function(*job))
            except (Exception, SystemExit) as error:
                reply("error", _sendable(error))
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        reply("error", KeyboardInterrupt())
    finally:
        sys.stdout.flush()
        os._exit(0)  # unloading torch would take most of a second
