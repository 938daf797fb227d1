"""The arms of a finite space, numbered from 0 without being listed."""

import math

import numpy as np
from numba import njit

from currl.errors import CurrlError
from currl.tasks import Choice, Dimension, Index, Int, Tasks, TaskSpace
from currl.tasks.batch import FIRST_CODE, ID, NO_ID
from currl.teachers.kernels import uniform

MAX_ARMS = 5_000_000

# The rows of `Grid.merge`'s summary.
MEAN, COUNT, LAST_ID = range(3)
# The columns of `Grid._axes`, one row a dimension. The last three are positions in `Grid._lookup`.
_LOW, _VALUES, _ARMS, _GROUP_OF, _MEMBERS, _STARTS = range(6)
_UNGROUPED = -1


class Grid:
    """One arm for each combination of values; an `Index` with groups has one arm a group."""

    def __init__(self, space: TaskSpace) -> None:
        self.space = space
        self.size = math.prod(map(_arms, space.dimensions.values()))
        axes, lookup = [], [np.empty(0, np.int64)]
        for dimension in space.dimensions.values():
            assert isinstance(dimension, Int | Choice)
            places = [_UNGROUPED] * 3
            if isinstance(dimension, Index) and dimension.groups is not None:
                start = sum(map(len, lookup))
                places = [start, start + dimension.size, start + 2 * dimension.size]
                starts = np.append(0, np.bincount(dimension.groups).cumsum())
                lookup += [dimension.groups, dimension.groups.argsort(kind="stable"), starts]
            axes.append([getattr(dimension, "low", 0), dimension.size, _arms(dimension), *places])
        self._axes = np.array(axes, np.int64)
        self._lookup = np.concatenate(lookup, dtype=np.int64)

    @staticmethod
    def cannot_serve(space: TaskSpace) -> str | None:
        for name, dimension in space.dimensions.items():
            if not isinstance(dimension, Int | Choice):
                return (
                    f"it keeps a table of tasks, and {name!r} is {dimension!r}. "
                    "List the values that matter in a Choice"
                )
        size = math.prod(map(_arms, space.dimensions.values()))
        if size > MAX_ARMS:
            return (
                f"it keeps a table of at most {MAX_ARMS:,} tasks, not {size:,}. "
                "Narrow the ranges, or give an Index its groups"
            )
        return None

    def tasks(self, arms: np.ndarray, stream: np.ndarray) -> Tasks:
        """A task of each arm: where an arm is a group, one of its members at random."""
        return Tasks(self.space, _table(arms, self._axes, self._lookup, stream))

    def merge(self, tasks: Tasks, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The k distinct arms, and a summary: k columns of MEAN score, COUNT and LAST_ID."""
        table, scores = np.ascontiguousarray(tasks.table), np.ascontiguousarray(scores)
        return _merge(table, scores, self._axes, self._lookup)


def _arms(dimension: Dimension) -> int:
    assert isinstance(dimension, Int | Choice)
    labels = dimension.group_labels if isinstance(dimension, Index) else None
    return dimension.size if labels is None else len(labels)


@njit(cache=True, error_model="numpy")
def _table(arms: np.ndarray, axes: np.ndarray, lookup: np.ndarray, stream: np.ndarray) -> np.ndarray:
    table = np.zeros((len(arms), FIRST_CODE + len(axes)))
    for row in range(len(arms)):
        table[row, ID] = NO_ID
        rest = arms[row]
        for axis in range(len(axes) - 1, -1, -1):
            value, rest = rest % axes[axis, _ARMS], rest // axes[axis, _ARMS]
            if axes[axis, _STARTS] != _UNGROUPED:
                first, stop = lookup[axes[axis, _STARTS] + value], lookup[axes[axis, _STARTS] + value + 1]
                value = lookup[axes[axis, _MEMBERS] + first + int(uniform(stream) * (stop - first))]
            table[row, FIRST_CODE + axis] = axes[axis, _LOW] + value
    return table


@njit(cache=True, error_model="numpy")
def _merge(
    table: np.ndarray, scores: np.ndarray, axes: np.ndarray, lookup: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    arms, summary, found = np.empty(len(table), np.int64), np.zeros((3, len(table))), 0
    # A hash table the size of the batch stays in the cache, as one the size of the grid would not.
    slots = 8
    while slots < 8 * len(table):
        slots *= 2
    seen = np.zeros(slots, np.int32)  # 1 + the arm's position in `arms`
    for row in range(len(table)):
        arm = 0
        for axis in range(len(axes)):
            code = table[row, FIRST_CODE + axis] - axes[axis, _LOW]
            if not 0 <= code < axes[axis, _VALUES]:
                raise CurrlError("A task lies outside the teacher's space. Build it with space.tasks([...]).")
            value = int(code)
            if axes[axis, _GROUP_OF] != _UNGROUPED:
                value = lookup[axes[axis, _GROUP_OF] + value]
            arm = arm * axes[axis, _ARMS] + value
        slot = (arm * 2654435769 >> 16) & (slots - 1)
        while seen[slot] and arms[seen[slot] - 1] != arm:
            slot = (slot + 1) & (slots - 1)
        if not seen[slot]:
            arms[found] = arm
            found += 1
            seen[slot] = found
        at = seen[slot] - 1
        summary[COUNT, at] += 1
        # A running mean is exact for equal scores, so a flat score shows no progress.
        summary[MEAN, at] += (scores[row] - summary[MEAN, at]) / summary[COUNT, at]
        summary[LAST_ID, at] = table[row, ID]
    return arms[:found], summary
