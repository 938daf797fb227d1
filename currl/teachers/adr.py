"""Automatic domain randomisation (OpenAI, 2019): a box of tasks whose sides move out as they are solved.

Departures: thresholds are shares of the range of scores, and the box may find its own start.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from currl.errors import CurrlError, check_integer, check_number
from currl.tasks import Region, RegionSpec, Tasks, TaskSpace
from currl.tasks.batch import FIRST_CODE
from currl.teacher import Teacher
from currl.teachers.unit_box import UnitBox, code_at, not_real_valued

SEARCH_EPISODES = 100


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
        draws = self.rng.random((n, self.space.width + 1))
        return self.space.from_codes(_draw(draws, self.sides, self.box.axes, self.boundary_share))

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        listed = scores.tolist()
        low, high = self.extremes = [min(self.extremes[0], *listed), max(self.extremes[1], *listed)]
        if self.search is not None:
            self._look_for_start(
                np.concatenate([self.search, np.column_stack([self.box.to_unit(tasks.codes), scores])])
            )
            return
        tally = self.sides, self.totals, self.counts
        _count(np.ascontiguousarray(tasks.table), np.ascontiguousarray(scores), self.box.axes, *tally)
        _move(*tally, self.steps, self.window_episodes, low, high, self.narrow_score, self.widen_score)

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


@njit(cache=True)
def _draw(draws: np.ndarray, sides: np.ndarray, axes: np.ndarray, boundary_share: float) -> np.ndarray:
    """Codes from (n, width + 1) uniform draws. The last of a row picks its side, if it gets one."""
    n, width = len(draws), len(axes)
    codes = np.empty((n, width))
    for row in range(n):
        side, on_axis = divmod(int(draws[row, width] / boundary_share * 2 * width), width)
        for axis in range(width):
            inside = sides[0, axis] + draws[row, axis] * (sides[1, axis] - sides[0, axis])
            codes[row, axis] = code_at(
                sides[side, axis] if side < 2 and axis == on_axis else inside, axes, axis
            )
    return codes


@njit(cache=True)
def _count(
    table: np.ndarray,
    scores: np.ndarray,
    axes: np.ndarray,
    sides: np.ndarray,
    totals: np.ndarray,
    counts: np.ndarray,
) -> None:
    """A side is known by its value, so a result from before it moved no longer counts."""
    for side in range(2):
        for axis in range(len(axes)):
            code = code_at(sides[side, axis], axes, axis)
            for row in range(len(table)):
                if table[row, FIRST_CODE + axis] == code:
                    totals[side, axis] += scores[row]
                    counts[side, axis] += 1


@njit(cache=True)
def _move(
    sides: np.ndarray,
    totals: np.ndarray,
    counts: np.ndarray,
    steps: np.ndarray,
    window: int,
    low: float,
    high: float,
    narrow: float,
    widen: float,
) -> None:
    """Judge each side that has a full window. `low` and `high` are the extremes of all scores."""
    for axis in range(len(steps)):
        was_low, was_high = sides[0, axis], sides[1, axis]
        for side in range(2):
            if counts[side, axis] >= window:
                success = totals[side, axis] / counts[side, axis]
                if low < 0 or high > 1:
                    # While all scores are equal, nothing speaks against a wider box.
                    success = (success - low) / (high - low) if high > low else 1.0
                outwards = 1 if success >= widen else -1 if success <= narrow else 0
                moved = sides[side, axis] + outwards * (2 * side - 1) * steps[axis]
                sides[side, axis], totals[side, axis], counts[side, axis] = min(max(moved, 0.0), 1.0), 0, 0
        if sides[0, axis] > sides[1, axis]:
            middle = (sides[0, axis] + sides[1, axis]) / 2
            sides[0, axis] = sides[1, axis] = min(max(middle, was_low), was_high)
