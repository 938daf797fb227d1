"""Teacher-student curriculum learning (Matiisen et al. 2017): train where the score changes fastest.

Departures, most so that the defaults serve scores of any scale:
- Progress is absolute by default, so forgetting draws attention too.
- A task's first score is a starting point, not a change from 0. Tasks without an estimate count as 0, not
  1, and are explored instead: up to half of the tasks are uniform until all have an estimate.
- A score that has stayed exactly the same for the length of the teacher's memory has no progress at all.
- Window's slope is per score of that task. Per unit of global time, the noise of the task played most
  would outrank the progress of all others. When every task is scored at every step, the two are the same.
- Naive's smoothing is 0.5, not 0.1, with which it would remember a hundred scores of a task. It
  chooses by Boltzmann: its estimates change so rarely that a greedy choice stays on one task's noise.
- Boltzmann's temperature follows the largest progress, unless one is given.
"""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numba import njit

from currl.errors import CurrlError, check_flag, check_integer, check_number, unknown
from currl.tasks import RegionSpec, TaskSpace
from currl.teachers import progress, weighted
from currl.teachers.bandit import Bandit
from currl.teachers.kernels import uniform
from currl.teachers.progress import MEASURED, PROGRESS, REST

CHOICES = ("epsilon-greedy", "boltzmann")
RELATIVE_TEMPERATURE = 0.25  # of the largest progress: that task is e**4 times as likely as a flat one
DRAWS_AN_ASK = 8  # the paper draws once a step; a few draws spread a batch over the likely winners


class Tscl(Bandit):
    """Chooses by a progress estimate, which subclasses supply in `_estimate`."""

    state_fields: ClassVar[tuple[str, ...]] = ("_estimated", "_next_cooling")

    def __init__(
        self,
        space: TaskSpace,
        seed: int | None,
        target: RegionSpec,
        epsilon: float,
        target_share: float,
        absolute: bool,
        own_columns: int,
        choice: str | None = None,
        temperature: float | None = None,
    ) -> None:
        if choice is not None and choice not in CHOICES:
            raise unknown("choice", choice, CHOICES)
        if temperature is not None:
            if choice == "epsilon-greedy":
                raise CurrlError("An epsilon-greedy choice has no temperature. Use choice='boltzmann'.")
            temperature = check_number("temperature", temperature, 0)
        super().__init__(space, seed, target, epsilon, target_share, REST + own_columns, temperature or 0.0)
        self.absolute = check_flag("absolute", absolute)
        self._adapts_temperature = choice == "boltzmann" and temperature is None
        self._estimated = 0  # arms that have an estimate
        self._next_cooling = 0  # in scores told

    @abstractmethod
    def _estimate(self, arms: np.ndarray, summary: np.ndarray) -> tuple[np.ndarray, int]:
        """Call a kernel of `currl.teachers.progress`."""

    @property
    def progress(self) -> np.ndarray:
        """Each arm's estimate, with the space's last dimension changing fastest."""
        estimates = self.records[:, PROGRESS]
        return np.abs(estimates) if self.absolute else estimates.copy()

    def _explore(self) -> float:
        return max(self.epsilon, 0.5 - 0.5 * self._estimated / self.grid.size)

    def _choose_arms(self, n: int) -> np.ndarray:
        return self.sampler.draw(n, self._explore())

    def _learn(self, arms: np.ndarray, summary: np.ndarray, scores: np.ndarray) -> None:
        estimates, ready = self._estimate(arms, summary)
        self._estimated += ready
        told = self.told + len(scores)
        if self._adapts_temperature and told >= self._next_cooling:
            # A new temperature reweighs every arm, so it is set about once for each pass over them.
            self._next_cooling = told + min(told, max(self.grid.size, 16))
            estimates = self.progress
            self.sampler.temperature = RELATIVE_TEMPERATURE * float(np.abs(estimates).max())
            self.sampler.assign_all(estimates)
        else:
            self.sampler.assign(arms, estimates)

    def metrics(self) -> dict[str, float]:
        return {"largest_progress": float(self.progress.max()), "exploration": self._explore()}


class TsclOnline(Tscl):
    """Progress is a moving average of the change between a task's scores."""

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        smoothing: float = 0.1,
        absolute: bool = True,
        choice: str | None = None,
        temperature: float | None = None,
        epsilon: float = 0.1,
        target_share: float = 0.1,
    ) -> None:
        self.smoothing = check_number("smoothing", smoothing, 1e-9, 1)
        super().__init__(space, seed, target, epsilon, target_share, absolute, 1, choice, temperature)

    def _estimate(self, arms: np.ndarray, summary: np.ndarray) -> tuple[np.ndarray, int]:
        return progress.smoothed_change(self.records, arms, summary, self.smoothing, self.absolute)


class TsclNaive(Tscl):
    """Holds its choices for `window` asks; progress is a moving average of the slopes of such runs."""

    state_fields = ("_held", "_holds_left")

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        window: int = 10,
        smoothing: float = 0.5,
        absolute: bool = True,
        choice: str | None = None,
        temperature: float | None = None,
        epsilon: float = 0.1,
        target_share: float = 0.1,
    ) -> None:
        self.window = check_integer("window", window, 2, 1_000_000)
        self.smoothing = check_number("smoothing", smoothing, 1e-9, 1)
        choice = "boltzmann" if choice is None else choice
        super().__init__(space, seed, target, epsilon, target_share, absolute, 1, choice, temperature)
        self._held = np.empty(0, np.int64)
        self._holds_left = 0

    def _choose_arms(self, n: int) -> np.ndarray:
        if not self._holds_left:
            self._held, self._holds_left = super()._choose_arms(n), self.window
        elif n > len(self._held):
            self._held = np.append(self._held, super()._choose_arms(n - len(self._held)))
        self._holds_left -= 1
        return self._held[:n]

    def _estimate(self, arms: np.ndarray, summary: np.ndarray) -> tuple[np.ndarray, int]:
        return progress.smoothed_slope(
            self.records, arms, summary, self.window, self.smoothing, self.absolute
        )


class TsclWindow(Tscl):
    """Progress is the least-squares slope of a task's last `window` scores."""

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        window: int = 10,
        absolute: bool = True,
        choice: str | None = None,
        temperature: float | None = None,
        epsilon: float = 0.1,
        target_share: float = 0.1,
    ) -> None:
        self.window = check_integer("window", window, 2)
        columns = 2 * self.window
        super().__init__(space, seed, target, epsilon, target_share, absolute, columns, choice, temperature)

    def _estimate(self, arms: np.ndarray, summary: np.ndarray) -> tuple[np.ndarray, int]:
        now = float(self.told)
        return progress.window_slope(self.records, arms, summary, self.window, now, self.absolute)


class TsclSampling(Tscl):
    """Draws one of each task's last `window` changes in score, and takes the task with the largest."""

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        window: int = 10,
        absolute: bool = True,
        epsilon: float = 0.1,
        target_share: float = 0.1,
    ) -> None:
        self.window = check_integer("window", window, 1)
        super().__init__(space, seed, target, epsilon, target_share, absolute, self.window)

    def _estimate(self, arms: np.ndarray, summary: np.ndarray) -> tuple[np.ndarray, int]:
        return progress.largest_change(self.records, arms, summary, self.window, self.absolute)

    def _choose_arms(self, n: int) -> np.ndarray:
        tree = self.sampler
        return _thompson(tree.weights, tree.ranks, tree.levels, tree.stream, self.records, n, self._explore())


@njit(cache=True, error_model="numpy")
def _thompson(
    weights: np.ndarray,
    ranks: np.ndarray,
    levels: np.ndarray,
    stream: np.ndarray,
    records: np.ndarray,
    n: int,
    explore: float,
) -> np.ndarray:
    """Winners of a draw from every arm's changes, without visiting every arm.

    Arms are ranked by their largest change. The leader draws and sinks to what it drew, until a leader
    stays on top: no arm below could have beaten it. That takes at most `window` turns on average.
    """
    size, window = len(records), records.shape[1] - REST
    one: Any = np.int64(1)  # a literal 1 would compile `draw` once more
    arms, drawn = np.empty(n, np.int64), np.empty(1)
    sunk, largest = np.empty(min(size, 40 * window), np.int64), np.empty(min(size, 40 * window))
    for row in range(n):
        if row >= DRAWS_AN_ASK:
            arms[row] = arms[row - DRAWS_AN_ASK]
            continue
        count = arm = 0
        while True:
            leader = weighted.draw(weights, ranks, levels, 0.0, stream, size, one, 0.0)
            arm = leader[0]
            if ranks[arm] < records[arm, PROGRESS] or count == len(sunk):
                break
            changes = min(int(records[arm, MEASURED]) - 1, window)
            drawn[0] = records[arm, REST + int(uniform(stream) * max(changes, 1))]
            if drawn[0] >= ranks[arm]:
                break
            sunk[count], largest[count] = arm, ranks[arm]
            count += 1
            weighted.assign(weights, ranks, levels, 0.0, leader, drawn)
        weighted.assign(weights, ranks, levels, 0.0, sunk[:count], largest[:count])
        arms[row] = arm
    for row in range(n):
        if uniform(stream) < explore:
            arms[row] = int(uniform(stream) * size)
    return arms
