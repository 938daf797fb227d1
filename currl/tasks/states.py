"""Array dimensions that are states of an environment: where an episode should end, or where it begins."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from currl.errors import CurrlError, check_integer
from currl.tasks.dimensions import Array

#: `walk(states, steps, rng)`: where each of (n, *shape) states ends up after `steps` random actions.
Walk = Callable[[np.ndarray, int, np.random.Generator], ArrayLike]


class Goal(Array):
    """A state to reach. An episode's last info gives the state that it did reach, as "achieved_goal"."""

    def __repr__(self) -> str:
        return super().__repr__().replace("Array", "Goal", 1)


class Start(Array):
    """A state to begin in. Its mutation is a random walk of `walk_steps` actions, so it stays feasible.

    `goal` is the start from which the task is already solved. Without it, that is the task's own `Goal`.
    """

    def __init__(
        self,
        shape: int | tuple[int, ...],
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
        dtype: DTypeLike = np.float32,
        sample: Callable[[int, np.random.Generator], ArrayLike] | None = None,
        *,
        walk: Walk,
        goal: ArrayLike | None = None,
        walk_steps: int = 50,
    ) -> None:
        if not callable(walk):
            raise CurrlError(f"walk must be a function, such as currl.RandomWalk(env), not {walk!r}.")
        super().__init__(shape, low, high, dtype, sample, self._walk)
        self.walk = walk
        self.walk_steps = check_integer("walk_steps", walk_steps, 1, 1_000_000)
        try:
            self.goal = None if goal is None else np.asarray(self.encode(goal))  # (width,) codes
        except CurrlError as error:
            raise CurrlError(f"Start's goal must be one of its own states: {error}") from None

    def _walk(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        ends = np.asarray(self.walk(states, self.walk_steps, rng))
        if ends.shape != states.shape:
            raise CurrlError(
                f"The walk returned states of shape {ends.shape[1:]}, but a start's is {self.shape}. "
                "Report the state in the form that reset() takes."
            )
        return np.clip(ends.reshape(len(ends), -1), self.low, self.high).reshape(ends.shape)

    def __repr__(self) -> str:
        return super().__repr__().replace("Array", "Start", 1)
