"""A batch of tasks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from currl.tasks.space import TaskSpace

# The leading columns of a table. All zeros is an ordinary task, trained on by the learner.
ID, UNTRAINED, PLAYER, FIRST_CODE = range(4)
NO_ID = -1


class Tasks:
    """Tasks of one space, one a row.

    `tasks["size"]` is a column, `tasks[2:5]` and `tasks[rows]` are batches, `tasks[0]` is one task as a
    dict, and iterating gives such dicts. `table` holds it all as one float64 matrix, (n, 3 + width), so a
    batch is sliced, stored and passed to a kernel in one step.
    """

    __slots__ = ("space", "table")

    def __init__(self, space: TaskSpace, table: np.ndarray) -> None:
        self.space = space
        self.table = table

    @property
    def codes(self) -> np.ndarray:
        """A view of the dimensions' codes, (n, space.width); `space.columns` says which are whose."""
        return self.table[:, FIRST_CODE:]

    @property
    def ids(self) -> np.ndarray:
        """Each row's handing-out, or -1 for a task that no teacher handed out."""
        return self.table[:, ID].astype(np.int64)

    @property
    def train(self) -> np.ndarray:
        """False where a task is to be played and scored, but not trained on."""
        return self.table[:, UNTRAINED] == 0

    @property
    def player(self) -> np.ndarray:
        """Who plays each task: 0 is the learner."""
        return self.table[:, PLAYER].astype(np.int64)

    def marked(self, *, train: ArrayLike | None = None, player: ArrayLike | None = None) -> Tasks:
        """A copy with `train` or `player` set, for all rows or row by row."""
        table = self.table.copy()
        if train is not None:
            table[:, UNTRAINED] = np.logical_not(train)
        if player is not None:
            table[:, PLAYER] = player
        return Tasks(self.space, table)

    @staticmethod
    def concatenate(batches: Sequence[Tasks]) -> Tasks:
        return Tasks(batches[0].space, np.concatenate([batch.table for batch in batches]))

    def __len__(self) -> int:
        return len(self.table)

    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, key: slice | np.ndarray | list[int]) -> Tasks: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.space[key].decode(self.codes[:, self.space.columns[key]])
        rows = self.table[key]
        return Tasks(self.space, rows) if rows.ndim == 2 else self.space.plain(rows.tolist())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.space.plain, self.table.tolist())

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self[:3]))
        return f"Tasks({len(self)}: {shown}{', ...' if len(self) > 3 else ''})"
