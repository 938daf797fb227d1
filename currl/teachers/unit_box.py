"""Real-valued task spaces as the unit cube."""

from typing import Any

import numpy as np

from currl.tasks import Array, Float, Index, Int, TaskSpace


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
        self._start = self._straightened(self.low)
        self._span = np.where(self.high > self.low, self._straightened(self.high) - self._start, 1)

    def _straightened(self, codes: np.ndarray) -> np.ndarray:
        return np.log(codes, out=codes.copy(), where=self.is_log)

    def to_unit(self, codes: np.ndarray) -> np.ndarray:
        return (self._straightened(np.clip(codes, self.low, self.high)) - self._start) / self._span

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        codes = self._start + np.clip(unit, 0, 1) * self._span
        np.exp(codes, out=codes, where=self.is_log)
        return np.clip(np.where(self.is_whole, codes.round(), codes), self.low, self.high)


def not_real_valued(space: TaskSpace) -> str | None:
    """Why `space` has no unit cube, as `Teacher.cannot_serve` words it, or None if it has one."""
    for name, each in space.dimensions.items():
        ordered = isinstance(each, Int | Float) and not isinstance(each, Index)
        if not (ordered or (isinstance(each, Array) and each.dtype.kind == "f")):
            return f"it needs real numbers, and {name!r} is not a Float, an Int or an Array of floats"
    return None
