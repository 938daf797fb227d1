"""Reaching one environment inside SB3's or Gymnasium's vector environments, and noticing dead workers."""

import contextlib
from collections.abc import Callable, Iterable
from multiprocessing.connection import wait
from typing import Any

import numpy as np

from currl.errors import CurrlError

#: Gives each of `rows` its row of a `Tasks.table`, to play at its next reset.
Courier = Callable[[Iterable[int], np.ndarray], None]


class WorkerDied(CurrlError):
    """All the other workers have been stopped too."""


def local_courier(receivers: list[Any]) -> Courier:
    def deliver(rows: Iterable[int], table: np.ndarray) -> None:
        for row in rows:
            receivers[row].next_task = table[row].copy()

    return deliver


class Workers:
    """Stands between a vector environment and the pipes to its processes.

    `call` is the name that the workers' protocol has for "call a method".
    """

    def __init__(self, owner: Any, pipes_attribute: str, call: str) -> None:
        self._owner, self._call = owner, call
        pipes = zip(getattr(owner, pipes_attribute), owner.processes, strict=True)
        self._pipes = [_Pipe(pipe, process.sentinel, self._fail) for pipe, process in pipes]
        setattr(owner, pipes_attribute, list(self._pipes))

    def deliver(self, rows: Iterable[int], table: np.ndarray) -> None:
        for row in rows:
            self._pipes[row].post((self._call, ("receive", (table[row],), {})))

    def close(self, **kwargs: Any) -> None:
        with contextlib.suppress(WorkerDied):
            self._owner.close(**kwargs)
        for pipe in self._pipes:
            pipe.close()  # which older SB3 leaves open

    def _fail(self) -> WorkerDied:
        for process, pipe in zip(self._owner.processes, self._pipes, strict=True):
            process.kill()
            process.join()
            pipe.close()
        self._owner.closed = True
        return WorkerDied(
            "A worker process died; if it raised an error, that is printed above. To debug the environment "
            "in this process, leave out vec_env_cls or vectorization_mode."
        )


class _Pipe:
    """A connection that notices a dead worker, and can send without waiting for the reply."""

    def __init__(self, connection: Any, sentinel: int, fail: Callable[[], WorkerDied]) -> None:
        self._connection, self._sentinel, self._fail = connection, sentinel, fail
        self._unwanted_replies = 0
        self.poll, self.close = connection.poll, connection.close

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def send(self, message: Any) -> None:
        try:
            self._connection.send(message)
        except ConnectionError:
            raise self._fail() from None

    def post(self, message: Any) -> None:
        self.send(message)
        self._unwanted_replies += 1

    def recv(self) -> Any:
        while self._unwanted_replies:
            self._next_reply()
            self._unwanted_replies -= 1
        return self._next_reply()

    def _next_reply(self) -> Any:
        # Forked workers hold each other's pipes open, so a plain read from a dead one might never return.
        with contextlib.suppress(EOFError, ConnectionError):
            if self._connection in wait([self._connection, self._sentinel]):
                return self._connection.recv()
        raise self._fail()
