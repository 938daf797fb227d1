"""The ordered dimensions of a space, as levels from the easy end up to the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from currl.errors import CurrlError, check_integer, unknown
from currl.tasks import Choice, Dimension, Float, Index, Int, Region, TaskSpace

MOST_SINGLE_VALUES = 100  # a longer range is climbed in bands
BANDS = 10


def ordered_names(space: TaskSpace) -> list[str]:
    """An `Index` is left out: the position of an example or a seed says nothing of its difficulty."""
    return [
        name
        for name, dimension in space.dimensions.items()
        if isinstance(dimension, Int | Float | Choice) and not isinstance(dimension, Index)
    ]


def covers(outer: Region | list[Region], inner: Region) -> bool:
    """Whether `outer`, or several regions between them, hold all of a fixed sample of `inner`."""
    tasks = inner.sample(256, np.random.default_rng(0))
    regions = outer if isinstance(outer, list) else [outer]
    return bool(np.any([region.contains(tasks) for region in regions], axis=0).all())


class Box(Region):
    """A region given by ranges of codes, so that a run of a long `Choice` need not be listed."""

    def _pin(self, name: str, pin: Any) -> Any:
        return pin

    def __repr__(self) -> str:
        shown = []
        for name, pin in self.parts[0].items():
            assert isinstance(pin, Int | Float)
            low, high = (f"{self.space[name].plain(end)!r:.30}" for end in (pin.low, pin.high))
            shown.append(f"{name} {low}" if pin.low == pin.high else f"{name} {low} to {high}")
        return ", ".join(shown) or "the whole space"


class Rungs:
    """One dimension's levels. They stop at the hardest value that the target has."""

    low: float
    high: float

    def __init__(self, name: str, target: Region, descending: bool, levels: int | None) -> None:
        dimension = target.space[name]
        whole = Int(0, dimension.size - 1) if isinstance(dimension, Choice) else dimension
        assert isinstance(whole, Int | Float)
        ends: list[float] = []
        for pin in (part.get(name, whole) for part in target.parts):
            ends += [pin.low, pin.high] if isinstance(pin, Dimension) else [pin.min(), pin.max()]
        self.descending = descending
        self.low, self.high = (min(ends), whole.high) if descending else (whole.low, max(ends))
        self.real = None
        if isinstance(whole, Float) and self.low < self.high:
            self.real = Float(float(self.low), float(self.high), whole.log)
            self.count = levels or BANDS
        else:
            self.values = int(self.high - self.low) + 1
            self.count = min(
                self.values, levels or (BANDS if self.values > MOST_SINGLE_VALUES else self.values)
            )
        self._point = isinstance(whole, Float) and self.real is None

    def span(self, first: int, last: int) -> Int | Float:
        """The codes of the levels from `first` to `last`."""
        start, stop = (self.count - last - 1, self.count - first) if self.descending else (first, last + 1)
        if self._point:
            return _Point(float(self.low))
        if self.real is None:
            low = int(self.low)
            return Int(low + start * self.values // self.count, low + stop * self.values // self.count - 1)
        edges = self.real.from_unit(np.array([start, stop]) / self.count).tolist()
        low_edge = self.real.low if start == 0 else edges[0]  # exact, where a logarithm would round
        return Float(low_edge, self.real.high if stop == self.count else edges[1], self.real.log)


class _Point(Float):
    """The one level of a `Float` whose target is its easy end."""

    def __init__(self, value: float) -> None:
        self.low = self.high = self._start = value
        self._span, self.log = 0.0, False


def ladder(target: Region, descending: Sequence[str], levels: int | None) -> dict[str, Rungs]:
    """The rungs of each ordered dimension. The low end is the easy one, except in `descending`."""
    names = ordered_names(target.space)
    if isinstance(descending, str) or not isinstance(descending, Sequence):
        raise CurrlError(f"descending is a list of dimension names, not {descending!r}.")
    for name in descending:
        if name not in names:
            raise unknown("ordered dimension", name, names)
    if levels is not None:
        check_integer("levels", levels, 1, 1_000_000)
    return {name: Rungs(name, target, name in descending, levels) for name in names}
