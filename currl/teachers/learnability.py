"""Trains where the learner sometimes succeeds: in proportion to p(1 − p), with p counted for each task.

The measure is that of Rutherford et al. 2024, "No Regrets". Departures: p comes from the training episodes,
with no extra rollouts; old scores fade; tasks are drawn by weight, not from a top-k buffer; and any scores
serve, because p is the place of a task's mean between the lowest and the highest score seen.
"""

import math

import numpy as np
from numba import njit

from currl.errors import CurrlError, check_number
from currl.tasks import RegionSpec, TaskSpace
from currl.teachers.bandit import Bandit
from currl.teachers.grid import COUNT, MEAN
from currl.teachers.kernels import prefetch

PRIOR_EPISODES = 0.1  # imagined episodes at p = 1/2: an untried task leads, and none is ever ruled out
_EPISODES, _SCORE = range(2)  # the columns of a record


class Learnability(Bandit):
    """`memory_episodes` is how many scores of a task p remembers; `score_range` fixes p = 0 and p = 1."""

    state_fields = ("bounds", "_weighed_spread")

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        memory_episodes: float = 10,
        score_range: tuple[float, float] | None = None,
        epsilon: float = 0.1,
        target_share: float = 0.1,
    ) -> None:
        super().__init__(space, seed, target, epsilon, target_share, record_width=2)
        self.memory_episodes = check_number("memory_episodes", memory_episodes, 1)
        self._widens = score_range is None
        self.bounds = np.array([math.inf, -math.inf] if score_range is None else _range(score_range))
        self._weighed_spread = 0.0  # of the bounds, when every task was last weighed
        self.sampler.assign_all(np.full(self.grid.size, 0.25))

    def _learn(self, arms: np.ndarray, summary: np.ndarray, scores: np.ndarray) -> None:
        spread = _widen(self.bounds, np.ascontiguousarray(scores)) if self._widens else 0.0
        _count(self.records, arms, summary, self.memory_episodes)
        if spread > 1.1 * self._weighed_spread:  # a new scale changes every p, but only now and then
            self._weighed_spread = spread
            arms = np.arange(self.grid.size)
        self.sampler.assign(arms, _weigh(self.records, arms, self.bounds))

    def metrics(self) -> dict[str, float]:
        return {"learnability": float(self.sampler.weights[-1]) / self.grid.size}


def _range(score_range: tuple[float, float]) -> list[float]:
    ends = score_range if isinstance(score_range, list | tuple) else ()
    bounds = [check_number("Each end of score_range", end) for end in ends]
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise CurrlError(f"score_range is a (low, high) pair with low below high, not {score_range!r}.")
    return bounds


@njit(cache=True)
def _widen(bounds: np.ndarray, scores: np.ndarray) -> float:
    low, high = bounds[0], bounds[1]
    for score in scores:
        low, high = min(low, score), max(high, score)
    bounds[0], bounds[1] = low, high
    return high - low


@njit(cache=True, error_model="numpy")
def _count(records: np.ndarray, arms: np.ndarray, summary: np.ndarray, memory: float) -> None:
    for arm in arms:
        prefetch(records, 2 * arm)
    for at, arm in enumerate(arms):
        new = summary[COUNT, at]
        episodes = min(records[arm, _EPISODES] + new, max(memory, new))
        records[arm, _SCORE] += (summary[MEAN, at] - records[arm, _SCORE]) * (new / episodes)
        records[arm, _EPISODES] = min(episodes, memory)


@njit(cache=True, error_model="numpy")
def _weigh(records: np.ndarray, arms: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    weights, spread = np.empty(len(arms)), bounds[1] - bounds[0]
    for at, arm in enumerate(arms):
        rate = (records[arm, _SCORE] - bounds[0]) / spread
        rate = min(rate, 1.0) if rate > 0 else 0.0  # also where all scores so far are equal
        episodes = records[arm, _EPISODES]
        p = (rate * episodes + PRIOR_EPISODES / 2) / (episodes + PRIOR_EPISODES)
        weights[at] = p * (1 - p)
    return weights
