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
from typing import IO, Any, TypeVar

import cloudpickle

from currl.errors import CurrlError, check_integer

T = TypeVar("T")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_WORKER = "import sys; sys.path[:] = sys.argv[1:]; from currl.experiments.parallel import serve; serve()"
_listener: ContextVar[Callable[..., None]] = ContextVar("listener")


def usable_cores() -> int:
    if "CURRL_WORKERS" in os.environ:
        return int(os.environ["CURRL_WORKERS"])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
    """From inside a job, call the `listener` of its `parallel_map`."""
    _listener.get(lambda *_: None)(*message)


def parallel_map(
    function: Callable[..., T],
    jobs: Iterable[tuple[Any, ...]],
    workers: int | None = None,
    listener: Callable[..., None] = lambda *_: None,
) -> list[T]:
    """`function(*job)` for each job, in order. The first error interrupts the other jobs, and is raised."""
    jobs = list(jobs)
    workers = min(usable_cores() if workers is None else check_integer("workers", workers, 1), len(jobs))
    if workers <= 1:
        token = _listener.set(listener)
        try:
            return [function(*job) for job in jobs]
        finally:
            _listener.reset(token)
    processes = [_Worker() for _ in range(workers)]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for process in processes:
        idle.put(process)

    def run(job: tuple[Any, ...]) -> T:
        process = idle.get()
        try:
            return process.call(function, job, listener)
        finally:
            idle.put(process)

    threads = ThreadPoolExecutor(workers)
    try:
        futures = [threads.submit(run, job) for job in jobs]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        for process in processes:
            process.interrupt()
        threads.shutdown(cancel_futures=True)
        for process in processes:
            process.wait()


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-c", _WORKER, *sys.path]
        pipe = subprocess.PIPE
        self._process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | _ONE_THREAD)

    def call(self, function: Callable[..., T], job: tuple[Any, ...], listener: Callable[..., None]) -> T:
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
            except Exception as error:
                if not isinstance(error, CurrlError):
                    error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                reply("error", error)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        reply("error", KeyboardInterrupt())
    finally:
        sys.stdout.flush()
        os._exit(0)  # unloading torch would take most of a second
