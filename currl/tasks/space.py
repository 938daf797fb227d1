"""A space of tasks: named dimensions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from currl.errors import CurrlError, unknown
from currl.tasks.batch import FIRST_CODE, ID, NO_ID, Tasks
from currl.tasks.dimensions import Array, Dimension

if TYPE_CHECKING:
    import gymnasium


class TaskSpace:
    """All the tasks an environment or a data set offers, such as `TaskSpace(size=Int(5, 60))`."""

    def __init__(self, /, **dimensions: Dimension) -> None:
        if not dimensions:
            raise CurrlError("A TaskSpace needs at least one dimension, such as TaskSpace(size=Int(5, 10)).")
        self.dimensions = dimensions
        self.columns: dict[str, slice] = {}  # where each dimension lies in `Tasks.codes`
        self.width = 0
        self._readers = []
        for name, dimension in dimensions.items():
            if not isinstance(dimension, Dimension):
                raise CurrlError(
                    f"Dimension {name!r} is {dimension!r}. Use currl.Int, Float, Choice, Array or Index."
                )
            self.columns[name] = slice(self.width, self.width + dimension.width)
            start = FIRST_CODE + self.width
            where = slice(start, start + dimension.width) if isinstance(dimension, Array) else start
            self._readers.append((name, dimension.plain, where))
            self.width += dimension.width

    def from_codes(self, codes: ArrayLike) -> Tasks:
        """Tasks from (n, width) codes, unchecked: the fast way in, for teachers."""
        table = np.zeros((len(codes), FIRST_CODE + self.width))  # type: ignore[arg-type]
        table[:, ID] = NO_ID
        table[:, FIRST_CODE:] = codes
        return Tasks(self, table)

    def tasks(self, rows: Iterable[Mapping[str, Any]]) -> Tasks:
        """Tasks from dicts that give every dimension a value."""
        return self.from_codes(np.array([self._encode(row) for row in rows]).reshape(-1, self.width))

    def encode(self, name: str, value: Any) -> ArrayLike:
        """The codes of one dimension's value."""
        dimension = self[name]
        if isinstance(value, np.ndarray) and value.ndim == 0 and not isinstance(dimension, Array):
            value = value.item()  # as a scalar Box of Gymnasium's draws it
        try:
            return dimension.encode(value)
        except CurrlError as error:
            raise CurrlError(f"Task dimension {name!r}: {error}") from None

    def _encode(self, row: Mapping[str, Any]) -> np.ndarray:
        if not isinstance(row, Mapping):
            raise CurrlError(f"A task is a dict with the keys {list(self.dimensions)}, not {row!r}.")
        codes = {name: self.encode(name, value) for name, value in row.items()}
        if missing := [name for name in self.dimensions if name not in codes]:
            raise CurrlError(f"The task {dict(row)} lacks a value for {missing}. Give every dimension one.")
        return np.hstack([codes[name] for name in self.dimensions])

    def plain(self, row: list[float]) -> dict[str, Any]:
        """One row of a `Tasks.table` as a dict of plain values."""
        return {name: read(row[where]) for name, read, where in self._readers}

    def sample(self, n: int, rng: np.random.Generator | int | None = None) -> Tasks:
        """n tasks, each dimension drawn on its own."""
        rng = np.random.default_rng(rng)
        return self.from_codes(np.concatenate([each.sample(n, rng) for each in self.dimensions.values()], 1))

    def mutate(self, tasks: Tasks, rng: np.random.Generator) -> Tasks:
        """Edited copies of `tasks`, made by the `mutate` functions of the array dimensions."""
        editable = {n: d for n, d in self.dimensions.items() if isinstance(d, Array) and d.mutator}
        if not editable:
            raise CurrlError("No dimension of this space can be edited. Add an Array with a mutate function.")
        children = self.from_codes(tasks.codes)
        for name, dimension in editable.items():
            children.codes[:, self.columns[name]] = dimension.mutate(tasks.codes[:, self.columns[name]], rng)
        return children

    def features(self, tasks: Tasks) -> np.ndarray:
        """The tasks as model inputs, (n, features), between 0 and 1."""
        codes = tasks.codes
        return np.hstack([each.features(codes[:, self.columns[n]]) for n, each in self.dimensions.items()])

    def to_gymnasium(self) -> gymnasium.spaces.Dict:
        """The same space in Gymnasium's terms; a `Choice` becomes the positions of its values."""
        from currl.tasks.gymnasium_spaces import to_gymnasium

        return to_gymnasium(self.dimensions)

    @classmethod
    def from_gymnasium(cls, space: gymnasium.Space) -> TaskSpace:
        """A dimension for each entry of a `Dict`, or one named "task" for any other space."""
        from currl.tasks.gymnasium_spaces import from_gymnasium

        return cls(**from_gymnasium(space))

    def __getitem__(self, name: str) -> Dimension:
        if name not in self.dimensions:
            raise unknown("task dimension", name, self.dimensions)
        return self.dimensions[name]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TaskSpace) and [*self.dimensions.items()] == [*other.dimensions.items()]

    def __hash__(self) -> int:
        return hash(tuple(self.dimensions))

    def __repr__(self) -> str:
        return f"TaskSpace({', '.join(f'{name}={each!r}' for name, each in self.dimensions.items())})"
