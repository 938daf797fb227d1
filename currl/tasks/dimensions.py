"""The kinds of knob a task can have.

Every dimension stores a value as `width` float64 *codes*, so that a batch of tasks is one matrix.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from currl.errors import CurrlError, check_flag, check_integer, check_number, whole

MAX_INTEGER = 2**53  # float64 codes hold every integer up to here exactly


class Dimension(ABC):
    """One named knob of a task space."""

    width = 1

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Codes of n random values, (n, width)."""

    @abstractmethod
    def encode(self, value: Any) -> ArrayLike:
        """The codes of one value; an error if the value is outside the dimension."""

    @abstractmethod
    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The values of (n, width) codes, one a row."""

    @abstractmethod
    def plain(self, code: Any) -> Any:
        """One task's value as a user's environment gets it. `code` is a float, or a list for an `Array`."""

    @abstractmethod
    def features(self, codes: np.ndarray) -> np.ndarray:
        """Inputs for a model of the tasks, (n, features), between 0 and 1."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


class Int(Dimension):
    """The whole numbers from `low` to `high`, both included."""

    def __init__(self, low: int, high: int) -> None:
        self.low = check_integer("Int's low", low, -MAX_INTEGER, MAX_INTEGER)
        self.high = check_integer("Int's high", high, -MAX_INTEGER, MAX_INTEGER)
        if self.low > self.high:
            raise CurrlError(f"Int({low}, {high}) is reversed: low must not exceed high. Swap them.")
        self.size = self.high - self.low + 1

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(self.low, self.high + 1, (n, 1))

    def encode(self, value: Any) -> ArrayLike:
        return check_integer("the value", whole(value), self.low, self.high)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return codes[:, 0].astype(np.int64)

    def plain(self, code: Any) -> Any:
        return int(code)

    def features(self, codes: np.ndarray) -> np.ndarray:
        return (codes - self.low) / max(self.size - 1, 1)

    def __repr__(self) -> str:
        return f"Int({self.low}, {self.high})"


class Float(Dimension):
    """The real numbers from `low` to `high`; with `log=True`, uniform in their logarithm."""

    def __init__(self, low: float, high: float, log: bool = False) -> None:
        self.low = check_number("Float's low", low)
        self.high = check_number("Float's high", high)
        self.log = check_flag("Float's log", log)
        if self.low > self.high:
            raise CurrlError(f"Float({low}, {high}) is reversed: low must be below high. Swap them.")
        if self.low == self.high:
            raise CurrlError(f"Float({low}, {high}) is empty. For a fixed value, use Choice([{low}]).")
        if log and self.low <= 0:
            raise CurrlError(f"Float({low}, {high}, log=True) needs a low above 0.")
        self._start, stop = (math.log(low), math.log(high)) if log else (self.low, self.high)
        self._span = stop - self._start

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """The inverse of `features`."""
        scaled = self._start + unit * self._span
        return np.minimum(np.maximum(np.exp(scaled) if self.log else scaled, self.low), self.high)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.from_unit(rng.random((n, 1)))

    def encode(self, value: Any) -> ArrayLike:
        return check_number("the value", value, self.low, self.high)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return codes[:, 0].copy()

    def plain(self, code: Any) -> Any:
        return code

    def features(self, codes: np.ndarray) -> np.ndarray:
        return ((np.log(codes) if self.log else codes) - self._start) / self._span

    def __repr__(self) -> str:
        return f"Float({self.low}, {self.high}{', log=True' if self.log else ''})"


class Choice(Dimension):
    """One of the given objects, stored by position. Teachers that need an order take the given one."""

    def __init__(self, values: Iterable[Any]) -> None:
        if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
            # A set's order changes from process to process, and with it every seeded run.
            raise CurrlError(f"Choice takes a list of values, such as Choice(['a', 'b']), not {values!r}.")
        flat = isinstance(values, np.ndarray) and values.ndim == 1
        self.values = values.tolist() if flat else list(values)  # type: ignore[attr-defined]
        self.size = len(self.values)
        if not self.values:
            raise CurrlError("Choice([]) is empty. Give it at least one value.")

    @cached_property
    def _column(self) -> np.ndarray:
        if {type(value) for value in self.values} in ({bool}, {int}, {float}, {str}):
            return np.array(self.values)
        return np.fromiter(self.values, dtype=object, count=self.size)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        """The first position of each number and string, so that a long list of them is not searched."""
        pairs = reversed(list(enumerate(self.values)))
        return {value: position for position, value in pairs if isinstance(value, str | int | float)}

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(self.size, size=(n, 1))

    def encode(self, value: Any) -> ArrayLike:
        if isinstance(value, str | int | float) and value in self._positions:
            return self._positions[value]
        for position, candidate in enumerate(self.values):
            if _same(candidate, value):
                return position
        raise CurrlError(f"the value must be one of {self.values[:20]}, not {value!r}.")

    def __contains__(self, value: Any) -> bool:
        return any(_same(candidate, value) for candidate in self.values)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self._column[codes[:, 0].astype(np.int64)]

    def plain(self, code: Any) -> Any:
        return self.values[int(code)]

    def features(self, codes: np.ndarray) -> np.ndarray:
        return codes.copy() if self.size <= 2 else (codes == np.arange(self.size)).astype(np.float64)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choice) and _same(self.values, other.values)

    def __hash__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"Choice({self.values!r})"


class Index(Int):
    """A position in a collection too large to list: examples, skills, seeds.

    `features` (size, k) describes each item to teachers that model tasks, and `groups` (size,) labels
    each item, so that teachers that keep a table keep one row a group.
    """

    def __init__(self, size: int, features: ArrayLike | None = None, groups: ArrayLike | None = None) -> None:
        super().__init__(0, check_integer("Index's size", size, 1, MAX_INTEGER) - 1)
        self.item_features: np.ndarray | None = None
        self.groups: np.ndarray | None = None  # (size,) positions in group_labels
        self.group_labels: np.ndarray | None = None
        for name, given in (("features", features), ("groups", groups)):
            if given is not None and np.shape(given)[:1] != (size,):
                raise CurrlError(f"Index({size}) needs one row of {name} an item, not {np.shape(given)}.")
        if features is not None:
            table = np.asarray(features, dtype=np.float32).reshape(size, -1)
            if not np.isfinite(table).all():
                raise CurrlError("Index's features hold NaN or infinity. Fill or drop those values.")
            spread = np.ptp(table, axis=0)
            self.item_features = (table - table.min(axis=0)) / np.where(spread > 0, spread, 1)
        if groups is not None:
            self.group_labels, self.groups = np.unique(np.ravel(groups), return_inverse=True)

    def features(self, codes: np.ndarray) -> np.ndarray:
        """The items' features and one-hot groups. A bare position says nothing about its neighbours."""
        items = self.decode(codes)
        parts = [np.empty((len(items), 0))]
        if self.item_features is not None:
            parts.append(self.item_features[items])
        if self.groups is not None and self.group_labels is not None:
            parts.append(self.groups[items, None] == np.arange(len(self.group_labels)))
        return np.hstack(parts)

    def __repr__(self) -> str:
        return f"Index({self.size})"


class Array(Dimension):
    """An array of fixed shape: a level, a goal, a state.

    `sample(n, rng)` returns (n, *shape) new values; without it, values are uniform between the bounds.
    `mutate(values, rng)` returns an edited copy of (n, *shape) values.
    """

    def __init__(
        self,
        shape: int | tuple[int, ...],
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
        dtype: DTypeLike = np.float32,
        sample: Callable[[int, np.random.Generator], ArrayLike] | None = None,
        mutate: Callable[[np.ndarray, np.random.Generator], ArrayLike] | None = None,
    ) -> None:
        self.shape = tuple(check_integer("Array's shape", side, 1) for side in np.atleast_1d(shape).tolist())
        self.width = math.prod(self.shape)
        self.dtype = np.dtype(dtype)
        self.low, self.high = (self._bound(bound) for bound in (low, high))  # (width,)
        self.bounded = bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())
        self.sampler = sample
        self.mutator = mutate
        if not (self.low <= self.high).all():
            raise CurrlError(f"Array's bounds are reversed: low {low!s} must not exceed high {high!s}.")
        ends = np.append(self.low, self.high)
        ends = ends[np.isfinite(ends)]
        if self.dtype.kind in "iub" and (ends != np.clip(ends, *whole_limits(self.dtype)).round()).any():
            raise CurrlError(f"Array's bounds {low!s} and {high!s} do not fit {self.dtype}. Change either.")
        if sample is None and not self.bounded:
            raise CurrlError("An Array needs finite low and high bounds, or its own sample(n, rng) function.")

    def _bound(self, bound: ArrayLike) -> np.ndarray:
        if np.shape(bound) not in ((), self.shape):
            raise CurrlError(
                f"Array's bounds must be numbers or of shape {self.shape}, not {np.shape(bound)}."
            )
        # Rounded as the values are, so that a value at a bound is within it.
        rounded = np.asarray(bound, self.dtype if self.dtype.kind == "f" else np.float64)
        return np.broadcast_to(rounded, self.shape).astype(np.float64).ravel()

    def encode_many(self, values: ArrayLike, n: int) -> np.ndarray:
        """The (n, width) codes of (n, *shape) values."""
        if np.shape(values) != (n, *self.shape):
            raise CurrlError(f"expected {n} arrays of shape {self.shape}, not shape {np.shape(values)}.")
        given = np.asarray(values).reshape(n, self.width)
        if given.dtype.kind not in "fiub" or not np.isfinite(given).all():
            raise CurrlError("an array holds NaN, infinity or something that is not a number.")
        codes = given.astype(self.dtype, copy=False).astype(np.float64)
        if not ((codes >= self.low) & (codes <= self.high)).all():
            raise CurrlError(f"an array lies outside the bounds of {self!r}.")
        if self.dtype.kind != "f" and given.dtype != self.dtype and (codes != given).any():
            raise CurrlError(f"an array holds a value that {self.dtype} cannot store.")
        if self.dtype.kind in "iu" and np.abs(codes).max(initial=0) >= MAX_INTEGER:
            raise CurrlError("an array holds a whole number of 2**53 or more, which a task cannot store.")
        return codes

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        if self.sampler is not None:
            return self.encode_many(self.sampler(n, rng), n)
        if self.dtype.kind == "f":
            return rng.uniform(self.low, self.high, (n, self.width)).astype(self.dtype)
        return rng.integers(self.low.astype(np.int64), self.high.astype(np.int64) + 1, (n, self.width))

    def mutate(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.mutator is None:
            raise CurrlError(f"{self!r} cannot be edited. Give it a mutate(values, rng) function.")
        return self.encode_many(self.mutator(self.decode(codes), rng), len(codes))

    def encode(self, value: Any) -> ArrayLike:
        return self.encode_many(np.asarray(value)[None], 1)[0]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return codes.astype(self.dtype).reshape(len(codes), *self.shape)

    def plain(self, code: Any) -> Any:
        return np.array(code, self.dtype).reshape(self.shape)

    def features(self, codes: np.ndarray) -> np.ndarray:
        if not self.bounded:
            return 0.5 + 0.5 * codes / (1 + np.abs(codes))
        return (codes - self.low) / np.where(self.high > self.low, self.high - self.low, 1)

    def __repr__(self) -> str:
        return f"Array({self.shape}, {self.low.min():g}, {self.high.max():g}, {self.dtype})"


def whole_limits(dtype: np.dtype) -> tuple[int, int]:
    """The lowest and highest value of an integer or boolean type."""
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _same(first: Any, second: Any) -> bool:
    # Lists stand for tuples too, since TOML and JSON have none.
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return first is second or np.array_equal(first, second)
