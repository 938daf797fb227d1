"""A made-up learner that exercises a teacher, and ways to compare what comes out."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from currl.errors import CurrlError
from currl.tasks import Tasks
from currl.teacher import Teacher

BATCH_SIZES = (1, 8, 48, 1, 3, 16)


class Drill:
    """Asks, and tells scores and signals that depend only on the tasks and on `rng`.

    With `scribble`, it overwrites its arrays after each `tell`, as a caller that reuses them would.
    """

    def __init__(self, factory: Callable[..., Teacher], scribble: bool = False) -> None:
        self.teacher = factory(seed=0)
        if not isinstance(self.teacher, Teacher):
            raise CurrlError(f"A teacher is a subclass of currl.Teacher, not {self.teacher!r}.")
        self.rng = np.random.default_rng(0)
        self.modified: str | None = None  # an argument that `tell` changed
        self._scribble = scribble

    def ask(self, n: int) -> Tasks:
        tasks = self.teacher.ask(n)
        if len(tasks) != n:
            raise CurrlError(f"ask({n}) gave {len(tasks)} tasks")
        return tasks

    def signals(self, n: int) -> dict[str, Any]:
        lengths = self.rng.integers(1, 8, n)
        signals: dict[str, Any] = {}
        for name in (*self.teacher.needs, *self.teacher.uses):
            if name == "trajectory":  # (length + 1, features) observations an episode
                signals[name] = [self.rng.random((length + 1, 2), np.float32) for length in lengths]
            elif name == "achieved_goal":  # one task-shaped state an episode
                signals[name] = self.teacher.space.sample(n, self.rng).codes
            else:
                signals[name] = lengths.astype(np.float64) if name == "length" else self.rng.random(n)
        return signals

    def tell(self, tasks: Tasks) -> None:
        # Most tasks are nearly always solved, so that teachers with stages get to promote.
        hard = np.sin(tasks.codes.sum(axis=1)) > 0.6
        scores = (self.rng.random(len(tasks)) < np.where(hard, 0.4, 0.99)).astype(np.float64)
        arguments = {"tasks": tasks.table.copy(), "scores": scores, **self.signals(len(tasks))}
        table, _, *signals = arguments.values()
        before = copy.deepcopy(arguments)
        named = dict(zip((*self.teacher.needs, *self.teacher.uses), signals, strict=True))
        self.teacher.tell(Tasks(tasks.space, table), scores, **named)
        for name, given in arguments.items():
            if not same(given, before[name]):
                self.modified = name
        if self._scribble:
            for _, array in leaves(arguments):
                array[...] = -1

    def play(self, rounds: int) -> list[Tasks]:
        """Ask and tell in batches of several sizes. Returns the tasks."""
        batches = []
        for turn in range(rounds):
            tasks = self.ask(BATCH_SIZES[turn % len(BATCH_SIZES)])
            batches.append(Tasks(tasks.space, tasks.table.copy()))
            self.tell(tasks)
            if self._scribble:
                tasks.table[...] = -1
        return batches

    def state_size(self) -> int:
        """How many values the teacher's state holds."""
        state = self.teacher.state_dict()
        return sum(int(np.prod(value.shape)) if hasattr(value, "shape") else 1 for _, value in leaves(state))


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """What nested dicts, lists and tuples hold, each with its path."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}[{key!r}]")
    else:
        yield path, value


def same(first: Any, second: Any) -> bool:
    """Whether two nests of tasks, arrays, tensors and plain values are equal. NaN equals NaN."""
    ours, theirs = dict(leaves(first)), dict(leaves(second))
    return ours.keys() == theirs.keys() and all(_same_leaf(ours[path], theirs[path]) for path in ours)


def _same_leaf(first: Any, second: Any) -> bool:
    if isinstance(first, Tasks):
        first, second = first.table, second.table
    if hasattr(first, "shape"):
        first, second = np.asarray(first), np.asarray(second)
        return np.array_equal(first, second) or first.tobytes() == second.tobytes()
    # Other objects are for the check on plain state to refuse.
    comparable = first is None or isinstance(first, int | float | str)
    return not comparable or first == second or (first != first and second != second)
