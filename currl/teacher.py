"""The teacher contract: `ask` for tasks, `tell` the scores. NumPy only."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from currl.errors import CurrlError, check_integer
from currl.state import State, Stateful
from currl.tasks import Choice, Region, RegionSpec, Tasks, TaskSpace
from currl.tasks.batch import ID

MAX_ASK_CODES = 500_000_000  # 4 GB of tasks in one call
MAX_SCORE = 1e100  # sums and squares of larger scores overflow inside teachers


class UnsupportedSpace(CurrlError):
    """A teacher was given a space that it cannot serve."""


class Teacher(Stateful, ABC):
    """Picks what to train on next.

    Users call `ask` and `tell`, which check their input. A teacher implements `propose` and `observe`,
    draws only from `self.rng`, and names the attributes that change in `state_fields`. Feedback may be
    late, partial, out of order or absent, and may concern tasks that were never handed out.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("rng", "issued", "told", "extra_steps")

    #: The keywords that `tell` must be given besides the scores, such as "length" or "value_loss".
    needs: tuple[str, ...] = ()
    #: Keywords that it puts to use when they are given. The wrappers supply "length" and "return".
    uses: tuple[str, ...] = ()

    def __init__(self, space: TaskSpace, *, seed: int | None = None, target: RegionSpec = None) -> None:
        if not isinstance(space, TaskSpace):
            raise CurrlError(
                f"A teacher needs a currl.TaskSpace, not {space!r}. "
                "TaskSpace.from_gymnasium(space) converts a Gymnasium space."
            )
        if reason := self.cannot_serve(space):
            raise UnsupportedSpace(f"{type(self).__name__} cannot serve this space: {reason}.")
        self.space = space
        self.target = Region(space, target)
        self.rng = np.random.default_rng(None if seed is None else check_integer("seed", seed, 0))
        self.issued = 0  # tasks handed out so far, which is also the next id
        self.told = 0  # scores received so far
        self.extra_steps = 0  # environment steps played for this teacher outside the learner's rollouts
        self._largest_ask = MAX_ASK_CODES // (3 + space.width)

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        """Why this teacher cannot work on `space`, or None if it can."""
        return None

    @abstractmethod
    def propose(self, n: int) -> Tasks:
        """Choose n >= 1 tasks. They will get the ids from `self.issued` up."""

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        """Learn from n >= 1 finite float64 scores, and from the signals named in `needs`.

        The arguments belong to the caller: copy what you keep.
        """

    def metrics(self) -> dict[str, float]:
        """Numbers worth plotting, logged as `teacher/<name>`."""
        return {}

    def status(self) -> str:
        """One line for the progress display, such as the condition that holds back a promotion."""
        return ""

    def ask(self, n: int = 1) -> Tasks:
        """Hand out n tasks, each with a new id."""
        if type(n) is not int or not 0 < n <= self._largest_ask:
            n = check_integer("The number of tasks", n, 0, self._largest_ask)
            if n == 0:
                return self.space.tasks([])
        table = self.propose(n).table.copy()  # the teacher may have returned a view of its own storage
        if len(table) != n:
            raise CurrlError(f"{type(self).__name__}.propose({n}) returned {len(table)} tasks, not {n}.")
        if n == 1:
            table[0, ID] = self.issued
        else:
            table[:, ID] = np.arange(self.issued, self.issued + n)
        self.issued += n
        return Tasks(self.space, table)

    def tell(self, tasks: Tasks | Iterable[Mapping[str, Any]], scores: ArrayLike, **signals: Any) -> None:
        """Report one score a task; higher is better. Bad feedback is an error and changes nothing."""
        if not isinstance(tasks, Tasks):
            one = isinstance(tasks, Mapping) or not isinstance(tasks, Iterable)
            tasks = self.space.tasks([tasks] if one else tasks)  # type: ignore[list-item]
        elif tasks.space is not self.space and tasks.space != self.space:
            raise CurrlError(f"These tasks belong to {tasks.space}, but this teacher serves {self.space}.")
        scores = _numbers("score", scores, tasks)
        if signals or self.needs:
            signals = self._needed_signals(tasks, signals)
        if len(scores):
            self.observe(tasks, scores, **signals)
            self.told += len(scores)

    def _needed_signals(self, tasks: Tasks, signals: dict[str, Any]) -> dict[str, Any]:
        for name, values in signals.items():
            if (len(values) if hasattr(values, "__len__") else 1) != len(tasks.table):
                raise CurrlError(f"Give one {name} for each of the {len(tasks)} tasks, not {values!r:.80}.")
        needed = {}
        for name in (*self.needs, *self.uses):
            if name not in signals:
                if name in self.uses:
                    continue
                raise CurrlError(
                    f"{type(self).__name__} needs {name!r}: call tell(tasks, scores, {name}=...)."
                )
            values = signals[name]
            if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "i":  # so finite
                needed[name] = values.astype(np.float64)
                continue
            scalars = not hasattr(values, "__len__") or len(values) == 0 or _is_scalar(values[0])
            needed[name] = _numbers(name, values, tasks) if scalars else values
        return needed

    def state_dict(self) -> State:
        return {"layout": self._layout(), **super().state_dict()}

    def load_state_dict(self, state: State) -> None:
        if state.get("layout") != self._layout():
            raise CurrlError(
                f"This state is of {state.get('layout')}, not of {self._layout()}. "
                "Build the same teacher on the same space before loading."
            )
        super().load_state_dict({name: value for name, value in state.items() if name != "layout"})

    def _layout(self) -> str:
        # A Choice is known by its size: the repr of an arbitrary object changes between processes.
        dimensions = [
            f"{name}={f'Choice of {each.size}' if isinstance(each, Choice) else each}"
            for name, each in self.space.dimensions.items()
        ]
        return f"{type(self).__name__}({', '.join(dimensions)})"


def _is_scalar(value: Any) -> bool:
    """Whether a signal's entry is meant as one number, and not as a trajectory of any layout."""
    return not isinstance(value, Mapping | list | tuple) and getattr(value, "ndim", 0) == 0


def _numbers(name: str, values: Any, tasks: Tasks) -> np.ndarray:
    """One finite float64 a task."""
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise CurrlError(f"Each {name} must be a number: {error}") from None
    n = len(tasks.table)
    if numbers.shape != (n,):
        if numbers.size != n or numbers.shape[:1] not in ((), (n,)):
            raise CurrlError(
                f"Got {numbers.size} {name} values, of shape {numbers.shape}, for {n} tasks. Give one a task."
            )
        numbers = numbers.reshape(n)
    if n <= 64 and math.hypot(*numbers.tolist()) <= MAX_SCORE:  # a third of the cost of the arrays below
        return numbers
    usable = np.abs(numbers) <= MAX_SCORE
    if np.count_nonzero(usable) != n:
        row = int(usable.argmin())
        value = "NaN" if np.isnan(numbers[row]) else numbers[row]
        raise CurrlError(
            f"The {name} of task {tasks[row]} is {value}. It must be finite, within ±{MAX_SCORE:g}: fix "
            "what computes it, or leave that task out. The teacher is unchanged."
        )
    return numbers
