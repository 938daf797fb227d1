"""A part of a task space: a target, or a lesson."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from currl.errors import CurrlError
from currl.tasks.batch import Tasks
from currl.tasks.dimensions import Choice, Dimension, Float, Int
from currl.tasks.space import TaskSpace

RegionSpec = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


class Region:
    """The tasks that match a dict of pins, or any dict of a list. `None` is the whole space.

    A pin is a value, a `Choice` of values, or on an `Int` or `Float` dimension a range: `Int(5, 10)`,
    `Float(0.1, 0.2)` or a `(low, high)` pair. On a `Choice` dimension, a list that is not itself one of the
    values names several of them. Dimensions without a pin are free.
    """

    def __init__(self, space: TaskSpace, spec: RegionSpec = None) -> None:
        parts = [{}] if spec is None else [spec] if isinstance(spec, Mapping | str) else spec
        if not isinstance(parts, Sequence) or not parts or not all(isinstance(p, Mapping) for p in parts):
            raise CurrlError(
                f"Name tasks by a dict that pins some of {list(space.dimensions)}, or by a list of such "
                f"dicts, not by {spec!r}."
            )
        self.space = space
        self.spec = spec
        # Each pin becomes a range of codes (an Int or Float) or the allowed codes, (options, width).
        self.parts = [{name: self._pin(name, pin) for name, pin in part.items()} for part in parts]
        self.is_whole = not all(self.parts)

    def _pin(self, name: str, pin: Any) -> Int | Float | np.ndarray:
        dimension = self.space[name]
        if isinstance(dimension, Int | Float):
            ends = (pin.low, pin.high) if isinstance(pin, Int | Float) else pin
            if isinstance(ends, list | tuple):
                if len(ends) != 2:
                    raise CurrlError(
                        f"A range of {name!r} is a (low, high) pair, not {pin!r}. For separate values, give "
                        "a Choice, or a list of dicts."
                    )
                low, high = (dimension.plain(self.space.encode(name, end)) for end in ends)
                if low != high:
                    return Float(low, high, dimension.log) if isinstance(dimension, Float) else Int(low, high)
                pin = low
        if isinstance(dimension, Choice) and isinstance(pin, list | tuple) and pin not in dimension:
            pin = Choice(pin)  # as a config file says it
        values = pin.values if isinstance(pin, Choice) else [pin]
        return np.array([self.space.encode(name, value) for value in values], float).reshape(len(values), -1)

    def sample(self, n: int, rng: np.random.Generator) -> Tasks:
        """n tasks: each takes one dict of the list at random, and its free dimensions at random."""
        tasks = self.space.sample(n, rng)
        return tasks if self.spec is None else self._moved(tasks, rng)

    def project(self, tasks: Tasks, rng: np.random.Generator) -> Tasks:
        """Copies of `tasks` moved into the region, with their free dimensions kept."""
        return self._moved(self.space.from_codes(tasks.codes), rng)

    def _moved(self, tasks: Tasks, rng: np.random.Generator) -> Tasks:
        if len(self.parts) == 1:
            groups = [(0, np.arange(len(tasks)))]
        else:
            chosen = rng.integers(len(self.parts), size=len(tasks))
            groups = [(part, np.flatnonzero(chosen == part)) for part in np.unique(chosen)]
        for part, rows in groups:
            for name, pin in self.parts[part].items():
                if isinstance(pin, Dimension):
                    codes = pin.sample(len(rows), rng)
                else:
                    codes = pin if len(pin) == 1 else pin[rng.integers(len(pin), size=len(rows))]
                tasks.codes[rows, self.space.columns[name]] = codes
        return tasks

    def contains(self, tasks: Tasks) -> np.ndarray:
        """(n,) booleans."""
        found = np.zeros(len(tasks), bool)
        for part in self.parts:
            inside = np.ones(len(tasks), bool)
            for name, pin in part.items():
                codes = tasks.codes[:, self.space.columns[name]]
                if isinstance(pin, Dimension):
                    inside &= (codes[:, 0] >= pin.low) & (codes[:, 0] <= pin.high)
                else:
                    inside &= (codes[:, None] == pin).all(axis=2).any(axis=1)
            found |= inside
        return found

    def __repr__(self) -> str:
        return "the whole space" if self.is_whole else repr(self.spec)
