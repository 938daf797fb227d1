"""ALP-GMM (Portelas et al., 2019): a Gaussian mixture over tasks and their absolute learning progress.

Departure: a task's nearest earlier neighbour is sought among the last `memory` results, not among all.
"""

from typing import Any

import numpy as np
from numba import njit

from currl.errors import check_integer, check_number
from currl.tasks import RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.teachers.gaussian_mixture import fit_mixture
from currl.teachers.stock import Stock
from currl.teachers.unit_box import UnitBox, not_real_valued

MAX_DIMENSIONS = 100
_FEWEST_COMPONENTS = 2


class AlpGmm(Teacher):
    """Every `fit_episodes` results it fits mixtures of up to `max_components`, and keeps that of lowest AIC.

    A component is then chosen in proportion to its mean progress. `uniform_share` of the tasks ignore it.
    """

    state_fields = ("stock", "earlier", "latest", "means", "factors", "progress")

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        fit_episodes: int = 250,
        max_components: int = 10,
        uniform_share: float = 0.2,
        memory: int = 20_000,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.max_components = check_integer("max_components", max_components, _FEWEST_COMPONENTS, 100)
        self.fit_episodes = check_integer("fit_episodes", fit_episodes, 2 * max_components, 5000)
        self.uniform_share = check_number("uniform_share", uniform_share, 0, 1)
        self.memory = check_integer("memory", memory, 1, 10_000_000)
        self.box = UnitBox(space)
        self.stock = Stock(space)
        self.earlier = self.latest = np.zeros((0, space.width + 1))  # a point of the unit cube, and its score
        self.means = np.zeros((0, space.width))
        self.factors = np.zeros((0, space.width, space.width))  # Cholesky factors of the covariances
        self.progress = np.zeros(0)  # each component's mean

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        too_wide = f"it fits full covariances, to at most {MAX_DIMENSIONS} numbers a task"
        return not_real_valued(space) or (too_wide if space.width > MAX_DIMENSIONS else None)

    def propose(self, n: int) -> Tasks:
        return self.stock.take(n, self._draw)

    def _draw(self, n: int) -> Tasks:
        tasks = self.space.sample(n, self.rng)
        if self.progress.any():
            rows = np.flatnonzero(self.rng.random(n) >= self.uniform_share)
            chosen = self.rng.choice(len(self.progress), len(rows), p=self.progress / self.progress.sum())
            points = self.rng.standard_normal((len(rows), self.space.width))
            for component, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
                its = np.flatnonzero(chosen == component)
                points[its] = mean + points[its] @ factor.T
            tasks.codes[rows] = self.box.from_unit(points)
        return tasks

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        self.latest = np.concatenate([self.latest, np.column_stack([self.box.to_unit(tasks.codes), scores])])
        if len(self.latest) >= self.fit_episodes:
            results = np.concatenate([self.earlier, self.latest])
            earlier, latest = results[: -self.fit_episodes][-self.memory :], results[-self.fit_episodes :]
            self._fit(latest[:, :-1], absolute_progress(earlier, latest))
            self.earlier, self.latest = results[-self.memory :], latest[:0]
            self.stock.clear()

    def _fit(self, points: np.ndarray, progress: np.ndarray) -> None:
        self.progress = self.progress[:0]
        if not progress.any():
            return
        data = np.column_stack([points, progress / progress.max()])
        counts = range(_FEWEST_COMPONENTS, self.max_components + 1)
        best = min((fit_mixture(data, count, self.rng) for count in counts), key=lambda mixture: mixture.aic)
        # Progress is the last axis, so the rest of a factor is that of the task's own distribution.
        self.means, self.progress = best.means[:, :-1], best.means[:, -1]
        self.factors = best.factors[:, :-1, :-1]

    def metrics(self) -> dict[str, float]:
        return {"components": len(self.progress)}


def absolute_progress(earlier: np.ndarray, latest: np.ndarray) -> np.ndarray:
    """For each row (point..., score) of `latest`: its score's distance from the nearest earlier one's."""
    results = np.concatenate([earlier, latest])
    points = results[:, :-1].astype(np.float32)
    nearest = np.arange(len(earlier), len(results), dtype=np.int32)  # the first of all has only itself
    _find_nearest_earlier(points, points[len(earlier) :].T.copy(), nearest)
    return np.abs(latest[:, -1] - results[nearest, -1])


@njit(cache=True)
def _find_nearest_earlier(points: np.ndarray, latest: np.ndarray, nearest: np.ndarray) -> None:
    """`latest` holds the last rows of `points` as columns. Of equally near rows, the newest is found.

    Comparing every pair, many at a time, costs less than building a tree for so few searches.
    """
    width, n = latest.shape
    distances, least = np.empty(n, np.float32), np.full(n, np.inf, np.float32)
    for row in range(len(points) - 1):
        for point in range(n):
            distances[point] = 0
        for axis in range(width):
            place = points[row, axis]
            for point in range(n):
                distances[point] += (latest[axis, point] - place) * (latest[axis, point] - place)
        for point in range(row - (len(points) - n) + 1):  # these do not come after the row
            distances[point] = np.nan
        for point in range(n):
            if distances[point] <= least[point]:
                least[point], nearest[point] = distances[point], row
