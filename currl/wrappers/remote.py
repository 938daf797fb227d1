"""One teacher for many processes, as a Ray actor."""

import copy
from typing import Any

import numpy as np

from currl.errors import CurrlError, check_integer
from currl.state import State
from currl.tasks import Tasks, TaskSpace
from currl.teacher import Teacher

Feedback = tuple[np.ndarray, np.ndarray, dict[str, Any]]  # a table of tasks, their scores, and signals


def import_ray() -> Any:
    try:
        import ray
    except ModuleNotFoundError:
        raise CurrlError("This needs Ray. Install it with: pip install 'currl[ray]'") from None
    return ray


def serve_teacher(teacher: Teacher, batch_size: int = 256) -> "RemoteTeacher":
    """Put a copy of `teacher` in an actor. What this returns can be sent to any number of workers."""
    ray = import_ray()
    if not ray.is_initialized():
        raise CurrlError("Connect to a cluster with ray.init() before serve_teacher().")
    check_integer("batch_size", batch_size, 1, 1_000_000)
    actor = ray.remote(_Server).options(num_cpus=0).remote(teacher)
    return RemoteTeacher(actor, teacher.space, teacher.target.spec, teacher.needs, teacher.uses, batch_size)


class _Server:
    def __init__(self, teacher: Teacher) -> None:
        self.teacher = copy.deepcopy(teacher)  # arrays arrive as read-only views of Ray's store

    def exchange(self, feedback: list[Feedback], n: int) -> np.ndarray:
        for table, scores, signals in copy.deepcopy(feedback):
            self.teacher.tell(Tasks(self.teacher.space, table), scores, **signals)
        return self.teacher.ask(n).table

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.teacher, method)(*arguments)


class RemoteTeacher(Teacher):
    """Each copy holds a batch of tasks with the next on its way, and sends its feedback when it asks again.

    So a task is at most two batches old. Which worker gets which task depends on timing.
    """

    def __init__(
        self,
        actor: Any,
        space: TaskSpace,
        target: Any,
        needs: tuple[str, ...],
        uses: tuple[str, ...],
        batch_size: int,
    ) -> None:
        super().__init__(space, target=target)
        self.actor = actor
        self.needs, self.uses = needs, uses
        self.batch_size = batch_size
        self._stock = space.tasks([]).table
        self._next_batch: Any = None
        self._feedback: list[Feedback] = []
        self._unsent = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts empty, so no task is played twice."""
        return RemoteTeacher, (
            self.actor,
            self.space,
            self.target.spec,
            self.needs,
            self.uses,
            self.batch_size,
        )

    def ask(self, n: int = 1) -> Tasks:
        """The tasks keep the ids that the one teacher gave them."""
        self.issued += check_integer("The number of tasks", n, 0, self._largest_ask)
        return self.propose(n)

    def propose(self, n: int) -> Tasks:
        while len(self._stock) < n:
            arriving = self._next_batch or self._exchange(max(n, self.batch_size))
            self._next_batch = self._exchange(max(n, self.batch_size))
            self._stock = np.concatenate([self._stock, import_ray().get(arriving)])
        taken, self._stock = self._stock[:n], self._stock[n:]
        return Tasks(self.space, taken)

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        self._feedback.append(
            (tasks.table.copy(), scores.copy(), {name: each.copy() for name, each in signals.items()})
        )
        self._unsent += len(scores)
        if self._unsent > 4 * max(self.batch_size, len(scores)):  # a worker that tells and never asks
            self.flush()

    def flush(self) -> None:
        """Send this copy's feedback now, and wait until the teacher has it."""
        import_ray().get(self._exchange(0))

    def _exchange(self, n: int) -> Any:
        feedback, self._feedback, self._unsent = self._feedback, [], 0
        if len(feedback) > 1 and all(signals.keys() == feedback[0][2].keys() for *_, signals in feedback):
            tables, scores, signals = zip(*feedback, strict=True)
            joined = {name: _joined([each[name] for each in signals]) for name in signals[0]}
            feedback = [(np.concatenate(tables), np.concatenate(scores), joined)]
        return self.actor.exchange.remote(feedback, n)

    def _call(self, method: str, *arguments: Any) -> Any:
        self.flush()
        return import_ray().get(self.actor.call.remote(method, *arguments))

    def metrics(self) -> dict[str, float]:
        return self._call("metrics")

    def status(self) -> str:
        return self._call("status")

    def state_dict(self) -> State:
        """The one teacher's state. Tasks that workers hold count as abandoned."""
        return self._call("state_dict")

    def load_state_dict(self, state: State) -> None:
        self._call("load_state_dict", state)
        self._stock, self._next_batch = self._stock[:0], None


def _joined(parts: list[Any]) -> Any:
    if all(isinstance(part, np.ndarray) and part.ndim == 1 for part in parts):
        return np.concatenate(parts)
    return [value for part in parts for value in part]
