"""Real-valued task spaces as the unit cube."""

from typing import Any

import numpy as np
from numba import njit

from currl.tasks import Array, Float, Index, Int, TaskSpace

_LOW, _HIGH, _START, _SPAN, _IS_LOG, _IS_WHOLE = range(6)  # the columns of `UnitBox.axes`


class UnitBox:
    """Maps a real-valued space's codes to the unit cube and back."""

    def __init__(self, space: TaskSpace) -> None:
        self.low, self.high = np.zeros((2, space.width))
        self.is_log, self.is_whole = np.zeros((2, space.width), bool)
        dimension: Any
        for name, dimension in space.dimensions.items():
            columns, low, high = space.columns[name], dimension.low, dimension.high
            if isinstance(dimension, Array) and not dimension.bounded:  # its own draws show where it lives
                draws = dimension.sample(1024, np.random.default_rng(0))
                low = np.where(np.isfinite(low), low, draws.min(axis=0))
                high = np.where(np.isfinite(high), high, draws.max(axis=0))
            self.low[columns], self.high[columns] = low, high
            self.is_log[columns] = isinstance(dimension, Float) and dimension.log
            self.is_whole[columns] = isinstance(dimension, Int)
        start, stop = (np.log(ends, out=ends.copy(), where=self.is_log) for ends in (self.low, self.high))
        span = np.where(self.high > self.low, stop - start, 1)
        self.axes = np.column_stack([self.low, self.high, start, span, self.is_log, self.is_whole])

    def to_unit(self, codes: np.ndarray) -> np.ndarray:
        return _to_unit(np.array(codes, np.float64, order="C"), self.axes)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        return _from_unit(np.array(unit, np.float64, order="C"), self.axes)


@njit(cache=True, error_model="numpy")
def _to_unit(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    for row in range(len(points)):
        for axis in range(len(axes)):
            code = min(max(points[row, axis], axes[axis, _LOW]), axes[axis, _HIGH])
            straight = np.log(code) if axes[axis, _IS_LOG] else code
            points[row, axis] = (straight - axes[axis, _START]) / axes[axis, _SPAN]
    return points


@njit(cache=True)
def _from_unit(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    for row in range(len(points)):
        for axis in range(len(axes)):
            points[row, axis] = code_at(points[row, axis], axes, axis)
    return points


@njit(cache=True)
def code_at(unit: float, axes: np.ndarray, axis: int) -> float:
    """One number of `from_unit`, for kernels."""
    code = axes[axis, _START] + min(max(unit, 0.0), 1.0) * axes[axis, _SPAN]
    code = np.exp(code) if axes[axis, _IS_LOG] else np.rint(code) if axes[axis, _IS_WHOLE] else code
    return min(max(code, axes[axis, _LOW]), axes[axis, _HIGH])


def not_real_valued(space: TaskSpace) -> str | None:
    """Why `space` has no unit cube, as `Teacher.cannot_serve` words it, or None if it has one."""
    for name, each in space.dimensions.items():
        ordered = isinstance(each, Int | Float) and not isinstance(each, Index)
        if not (ordered or (isinstance(each, Array) and each.dtype.kind == "f")):
            return f"it needs real numbers, and {name!r} is not a Float, an Int or an Array of floats"
    return None
