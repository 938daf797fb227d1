"""Exp3.S as a syllabus (Graves et al. 2017): an adversarial bandit whose reward is learning progress.

A reward r in [−1, 1] multiplies the arm's weight by exp(η r / π), where π is the chance the arm had when
it was handed out, and at step t a share 1/t of the weight is spread over all arms. Departures:
- Progress is the smoothed (absolute) change in a task's score, since a teacher sees no gradients.
- `learning_rate` is η times the number of arms, so one default serves every size. The paper's η of 0.001
  on 169 tasks is 0.17, which is slow in short runs. One `tell` counts for at most one pass over the arms,
  and moves a log-weight by at most 4.
- Tasks that the bandit did not choose (an evaluation, the target's share) count with π = 1/N.
- The weight is shared once a pass, by the compounded amount, because that touches every arm.
- The 20th and 80th percentiles that scale rewards are those of recent rewards, and β is 0.
"""

import math

import numpy as np
from numba import njit

from currl.errors import check_flag, check_number
from currl.tasks import RegionSpec, TaskSpace
from currl.teachers import progress, weighted
from currl.teachers.bandit import Bandit
from currl.teachers.grid import COUNT, LAST_ID, MEAN

RECENT_REWARDS = 256
CHANCES_KEPT = 2**16  # feedback later than this many tasks counts as unchosen
LARGEST_STEP = 4.0  # in log-weight, so that one lucky score of a rare arm cannot take all the weight
_ARM, _CHANCE = range(2)
_REWARD = MEAN  # the summary's row of scores is reused, which spares a return from compiled code


class Exp3S(Bandit):
    """Draws each task in proportion to a weight that grows with its progress."""

    state_fields = ("_chances", "_recent", "_rewarded", "percentiles", "_next_ranking", "_shared_at")

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        learning_rate: float = 1.0,
        smoothing: float = 0.3,
        absolute: bool = True,
        epsilon: float = 0.05,
        target_share: float = 0.1,
    ) -> None:
        super().__init__(space, seed, target, epsilon, target_share, record_width=progress.REST + 1)
        self.learning_rate = check_number("learning_rate", learning_rate, 0)
        self.smoothing = check_number("smoothing", smoothing, 1e-9, 1)
        self.absolute = check_flag("absolute", absolute)
        self.percentiles = (0.0, 0.0)
        self._chances = np.zeros((CHANCES_KEPT, 2), np.float32)  # a ring, by id; float32 holds every arm
        self._recent = np.zeros(RECENT_REWARDS)  # a ring
        self._rewarded = 0
        self._next_ranking = 0  # in rewards
        self._shared_at = 0  # in scores told

    @property
    def probabilities(self) -> np.ndarray:
        """Each arm's chance, the target's share aside, with the space's last dimension changing fastest."""
        weights = self.sampler.weights
        return (1 - self.epsilon) * weights[: self.grid.size] / weights[-1] + self.epsilon / self.grid.size

    def _choose_arms(self, n: int) -> np.ndarray:
        tree = self.sampler
        return _draw(
            tree.weights, tree.levels, tree.stream, tree.size, n, self.epsilon, self._chances, self.issued
        )

    def _learn(self, arms: np.ndarray, summary: np.ndarray, scores: np.ndarray) -> None:
        size, tree = self.grid.size, self.sampler
        self._rewarded = _remember_progress(
            self.records, arms, summary, self.smoothing, self.absolute, self._recent, self._rewarded
        )
        if self._rewarded >= self._next_ranking:
            self._next_ranking = self._rewarded + min(self._rewarded // 4, 32)
            ranked = np.sort(self._recent[: self._rewarded])
            self.percentiles = (float(ranked[len(ranked) // 5]), float(ranked[len(ranked) * 4 // 5]))
        rate = self.learning_rate / max(1.0, len(scores) / size)
        low, high = self.percentiles
        _reweigh(tree.weights, tree.levels, self._chances, self.issued, arms, summary, low, high, rate)
        told = self.told + len(scores)
        if told - self._shared_at >= max(size, 16):
            kept = (self._shared_at + size) / (told + size)  # the product of 1 − 1/t, with t starting at N
            _share(tree.weights, tree.levels, size, kept)
            self._shared_at = told

    def metrics(self) -> dict[str, float]:
        return {"largest_probability": float(self.probabilities.max())}


@njit(cache=True, error_model="numpy")
def scaled_reward(reward: float, low: float, high: float) -> float:
    """`reward` clipped to [low, high] and mapped to [−1, 1]; if they are equal, its side of them."""
    if low == high:
        return 1.0 if reward > high else -1.0 if reward < low else 0.0
    share = (reward - low) / (high - low)
    return 2 * min(share, 1.0) - 1 if share > 0 else -1.0


@njit(cache=True, error_model="numpy")
def _draw(
    weights: np.ndarray,
    levels: np.ndarray,
    stream: np.ndarray,
    size: int,
    n: int,
    epsilon: float,
    chances: np.ndarray,
    first_id: int,
) -> np.ndarray:
    """n arms. Each one's chance is kept, as a multiple of the uniform one."""
    arms = weighted.draw(weights, weights[:0], levels, 0.0, stream, size, n, epsilon)
    scale = (1 - epsilon) * size / weights[-1]
    for row, arm in enumerate(arms):
        slot = (first_id + row) % CHANCES_KEPT
        chances[slot, _ARM], chances[slot, _CHANCE] = arm, scale * weights[arm] + epsilon
    return arms


@njit(cache=True, error_model="numpy")
def _remember_progress(
    records: np.ndarray,
    arms: np.ndarray,
    summary: np.ndarray,
    smoothing: float,
    absolute: bool,
    recent: np.ndarray,
    rewarded: int,
) -> int:
    """Put each arm's reward in the summary and in the ring `recent`. Returns the ring's new count."""
    rewards, _ = progress.smoothed_change(records, arms, summary, smoothing, absolute)
    for at, reward in enumerate(rewards):
        summary[_REWARD, at] = reward
    for at in range(0, len(rewards), 1 + (len(rewards) - 1) // RECENT_REWARDS):  # all over a large batch
        recent[rewarded % RECENT_REWARDS] = rewards[at]
        rewarded += 1
    return rewarded


@njit(cache=True, error_model="numpy")
def _reweigh(
    weights: np.ndarray,
    levels: np.ndarray,
    chances: np.ndarray,
    issued: int,
    arms: np.ndarray,
    summary: np.ndarray,
    low: float,
    high: float,
    rate: float,
) -> None:
    updated = np.empty(len(arms))
    for at, arm in enumerate(arms):
        task_id = int(summary[LAST_ID, at])
        slot = task_id % CHANCES_KEPT
        chosen = max(issued - CHANCES_KEPT, 0) <= task_id < issued and chances[slot, _ARM] == arm
        chance = chances[slot, _CHANCE] if chosen and chances[slot, _CHANCE] > 0 else 1.0
        step = rate * scaled_reward(summary[_REWARD, at], low, high) * summary[COUNT, at] / chance
        weight = weights[arm] * math.exp(min(max(step, -LARGEST_STEP), LARGEST_STEP))
        updated[at] = min(max(weight, 1e-100), 1e100)
    weighted.assign(weights, weights[:0], levels, 0.0, arms, updated)


@njit(cache=True, error_model="numpy")
def _share(weights: np.ndarray, levels: np.ndarray, size: int, kept: float) -> None:
    """Spread all but `kept` of the weight evenly, and bring the mean weight back to 1."""
    shared = weights[:size] * (kept * size / weights[-1]) + (1 - kept)
    weighted.assign(weights, weights[:0], levels, 0.0, np.arange(size), shared)
