"""Conversion between task dimensions and Gymnasium's spaces."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from currl.errors import CurrlError
from currl.tasks.dimensions import MAX_INTEGER, Array, Choice, Dimension, Float, Int, whole_limits


def to_gymnasium(dimensions: dict[str, Dimension]) -> spaces.Dict:
    # A list of pairs keeps the order; Gymnasium sorts the keys of a dict.
    return spaces.Dict([(name, _space(dimension)) for name, dimension in dimensions.items()])


def from_gymnasium(space: Space) -> dict[str, Dimension]:
    parts = space.spaces if isinstance(space, spaces.Dict) else {"task": space}
    return {name: _dimension(name, part) for name, part in parts.items()}


def _space(dimension: Any) -> Space:
    if isinstance(dimension, Int):
        return spaces.Discrete(dimension.size, start=dimension.low)
    if isinstance(dimension, Choice):
        return spaces.Discrete(dimension.size)
    if isinstance(dimension, Float):
        return spaces.Box(dimension.low, dimension.high, (), np.float64)
    low, high = dimension.low.reshape(dimension.shape), dimension.high.reshape(dimension.shape)
    if dimension.dtype.kind != "f":  # whole numbers have no infinity
        bottom, top = whole_limits(dimension.dtype)
        low, high = np.maximum(low, bottom), np.minimum(high, min(top, MAX_INTEGER))
    return spaces.Box(low.astype(dimension.dtype), high.astype(dimension.dtype), dtype=dimension.dtype)


def _dimension(name: str, space: Space) -> Dimension:
    if isinstance(space, spaces.Discrete):
        return Int(int(space.start), int(space.start + space.n - 1))
    if isinstance(space, spaces.MultiDiscrete):
        return Array(space.shape, space.start, space.start + space.nvec - 1, space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return Array(space.shape, 0, 1, space.dtype)
    if isinstance(space, spaces.Box) and space.is_bounded():
        if space.shape:
            return Array(space.shape, space.low, space.high, space.dtype)
        kind = Float if np.issubdtype(space.dtype, np.floating) else Int
        return kind(space.low.item(), space.high.item())
    raise CurrlError(
        f"Cannot make a task dimension of {name!r}, which is {space}. Use Discrete, MultiDiscrete, "
        "MultiBinary or a Box with finite bounds, alone or in one flat Dict."
    )
