"""Where a teacher sampled through time, and how the learner scored there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from currl.state import Stateful
from currl.tasks import Array, Choice, Float, Index, Tasks, TaskSpace

MAX_BINS = 32
MAX_PERIODS = 128
MAX_ARRAY_WIDTH = 8  # the entries of a goal are worth a plot each; those of a level are not
MAX_AXES = 24


@dataclass(frozen=True)
class Axis:
    """One number of a task, cut into bins."""

    name: str
    column: int  # in `Tasks.codes`
    edges: np.ndarray  # (bins + 1,)
    labels: list[str]  # (bins,)
    groups: np.ndarray | None = None

    def values(self, tasks: Tasks) -> np.ndarray:
        codes = tasks.codes[:, self.column]
        return codes if self.groups is None else self.groups[codes.astype(np.int64)]

    def bins(self, tasks: Tasks) -> np.ndarray:
        return np.searchsorted(self.edges[1:-1], self.values(tasks), side="right")


def task_axes(space: TaskSpace) -> list[Axis]:
    axes = []
    for name, dimension in space.dimensions.items():
        column = space.columns[name].start
        if isinstance(dimension, Array):
            if dimension.bounded and dimension.width <= MAX_ARRAY_WIDTH:
                for entry, (low, high) in enumerate(zip(dimension.low, dimension.high, strict=True)):
                    axes.append(
                        _real_axis(f"{name}_{entry}", column + entry, np.linspace(low, high, MAX_BINS + 1))
                    )
        elif isinstance(dimension, Float):
            axes.append(_real_axis(name, column, dimension.from_unit(np.linspace(0, 1, MAX_BINS + 1))))
        elif isinstance(dimension, Choice):
            axes.append(_whole_axis(name, column, 0, dimension.values))
        elif isinstance(dimension, Index) and dimension.group_labels is not None:
            axes.append(_whole_axis(name, column, 0, dimension.group_labels.tolist(), dimension.groups))
        else:
            low, high = dimension.low, dimension.high  # type: ignore[attr-defined]
            axes.append(_whole_axis(name, column, low, range(low, high + 1)))
    return axes[:MAX_AXES]


def _real_axis(name: str, column: int, edges: np.ndarray) -> Axis:
    return Axis(name, column, edges, [f"{middle:.3g}" for middle in (edges[1:] + edges[:-1]) / 2])


def _whole_axis(name: str, column: int, low: int, values: Any, groups: np.ndarray | None = None) -> Axis:
    per_bin = -(-len(values) // MAX_BINS)  # whole, or uniform sampling would look striped
    starts = range(0, len(values), per_bin)
    labels = [text if len(text := str(values[at])) <= 24 else f"#{at}" for at in starts]
    return Axis(name, column, low - 0.5 + np.array([*starts, len(values)], float), labels, groups)


class TaskHistory(Stateful):
    """Counts and score sums by period and bin. Neighbouring periods merge as a run grows."""

    state_fields = ("period_ends", "totals", "current")

    def __init__(self, space: TaskSpace) -> None:
        self.axes = task_axes(space)
        self.period_ends = np.zeros(0, np.int64)  # in steps
        self.current = np.zeros((len(self.axes), 2, MAX_BINS))  # [axis, count or score sum, bin]
        self.totals = np.zeros((0, *self.current.shape))

    def add(self, tasks: Tasks, scores: np.ndarray) -> None:
        for totals, axis in zip(self.current, self.axes, strict=True):
            bins = axis.bins(tasks)
            totals[0] += np.bincount(bins, minlength=MAX_BINS)
            totals[1] += np.bincount(bins, scores, MAX_BINS)

    def end_period(self, steps: int) -> None:
        if len(self.totals) == MAX_PERIODS:
            # Merging the shortest pair keeps the periods about equally long.
            starts = np.r_[0, self.period_ends[:-2]]
            first = int(np.argmin(self.period_ends[1:] - starts))
            self.totals[first + 1] += self.totals[first]
            self.totals, self.period_ends = (
                np.delete(self.totals, first, 0),
                np.delete(self.period_ends, first),
            )
        self.totals = np.concatenate([self.totals, self.current[None]])
        self.period_ends = np.append(self.period_ends, steps)
        self.current = np.zeros_like(self.current)

    def shares_and_scores(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """For one axis, each bin's share of a period's tasks and its mean score (NaN if unvisited)."""
        counts, sums = self.totals[:, position, :, : len(self.axes[position].labels)].transpose(1, 2, 0)
        with np.errstate(invalid="ignore"):
            return counts / counts.sum(axis=0), sums / counts  # (bins, periods)

    def record(self) -> dict[str, Any]:
        """The history with its labels, for reports."""
        axes = [{"name": axis.name, "labels": axis.labels} for axis in self.axes]
        return {"axes": axes, "period_ends": self.period_ends, "totals": self.totals.astype(np.float32)}
