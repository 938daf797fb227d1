"""Automatic domain randomisation (OpenAI, 2019): a box of tasks whose sides move out as they are solved.

Departures: thresholds are shares of the range of scores, and the box may find its own start.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from currl.errors import CurrlError, check_integer, check_number
from currl.tasks import Region, RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.teachers.unit_box import UnitBox, not_real_valued

SEARCH_EPISODES = 100
_OUTWARDS = np.array([[-1.0], [1.0]])  # for the low and the high sides


class Adr(Teacher):
    """`boundary_share` of the tasks lie on one side of the box.

    After `window_episodes` results there, that side moves by `step` of the range: out if their mean is at
    least `widen_score`, and in if it is at most `narrow_score`.

    Scores outside 0..1 are scaled by the range seen so far. The box begins as the point `start`. Without one,
    tasks are uniform until scores differ, and it begins at a typical one of those that scored best.
    """

    state_fields = ("sides", "totals", "counts", "extremes", "search")

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        start: Mapping[str, Any] | None = None,
        step: float = 0.05,
        window_episodes: int = 20,
        widen_score: float = 0.7,
        narrow_score: float = 0.2,
        boundary_share: float = 0.5,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.window_episodes = check_integer("window_episodes", window_episodes, 1)
        self.widen_score = check_number("widen_score", widen_score, 0, 1)
        self.narrow_score = check_number("narrow_score", narrow_score, 0, 1)
        if narrow_score >= widen_score:
            raise CurrlError(f"narrow_score, {narrow_score}, must be below widen_score, {widen_score}.")
        self.boundary_share = check_number("boundary_share", boundary_share, 0.01, 1)
        self.box = box = UnitBox(space)
        one_value = np.where(box.is_whole, 1 / np.maximum(box.high - box.low, 1), 0)
        self.steps = np.maximum(check_number("step", step, 1e-6, 1), one_value)
        self.sides = np.repeat([[0.0], [1.0]], space.width, axis=1)  # (low or high, width), in the unit cube
        self.totals, self.counts = np.zeros((2, 2, space.width))
        self.extremes = [np.inf, -np.inf]
        self.search: np.ndarray | None = np.zeros((0, space.width + 1))  # results, until there is a start
        if start is not None:
            self.sides[:], self.search = box.to_unit(Region(space, start).sample(1, self.rng).codes), None

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        return not_real_valued(space)

    def propose(self, n: int) -> Tasks:
        if self.search is not None:
            return self.space.sample(n, self.rng)
        points = self.rng.uniform(self.sides[0], self.sides[1], (n, self.space.width))
        rows = np.flatnonzero(self.rng.random(n) < self.boundary_share)
        side, column = np.divmod(self.rng.integers(self.sides.size, size=len(rows)), self.space.width)
        points[rows, column] = self.sides[side, column]
        return self.space.from_codes(self.box.from_unit(points))

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        low, high = self.extremes = [
            min(self.extremes[0], float(scores.min())),
            max(self.extremes[1], float(scores.max())),
        ]
        if self.search is not None:
            self._look_for_start(
                np.concatenate([self.search, np.column_stack([self.box.to_unit(tasks.codes), scores])])
            )
            return
        # Known by its value, so a result from before a side moved no longer counts.
        on_side = tasks.codes[:, None] == self.box.from_unit(self.sides)  # (n, 2, width)
        self.totals += np.tensordot(scores, on_side, 1)
        self.counts += on_side.sum(axis=0)
        if (full := self.counts >= self.window_episodes).any():
            success = self.totals / np.maximum(self.counts, 1)
            if low < 0 or high > 1:
                # While all scores are equal, nothing speaks against a wider box.
                success = (success - low) / (high - low) if high > low else np.ones_like(success)
            moves = full * ((success >= self.widen_score).astype(float) - (success <= self.narrow_score))
            moved = np.clip(self.sides + moves * _OUTWARDS * self.steps, 0, 1)
            self.sides = np.where(moved[0] <= moved[1], moved, np.clip(moved.mean(axis=0), *self.sides))
            self.totals[full] = self.counts[full] = 0

    def _look_for_start(self, results: np.ndarray) -> None:
        scores = results[:, -1]
        if len(results) < SEARCH_EPISODES or scores.min() == scores.max():
            self.search = results[-SEARCH_EPISODES:]
            return
        best = results[(scores >= np.quantile(scores, 0.9)) & (scores > scores.min()), :-1]
        self.sides[:], self.search = (
            best[np.linalg.norm(best - np.median(best, axis=0), axis=1).argmin()],
            None,
        )

    def metrics(self) -> dict[str, float]:
        return (
            {}
            if self.search is not None
            else {"entropy": float(np.log(np.ptp(self.sides, axis=0) + 1e-6).mean())}
        )

    def status(self) -> str:
        return "" if self.search is None else "looking for a task to start from"
