"""The base of teachers that remember the latest loss of every example in a data set."""

from typing import Any, ClassVar

import numpy as np

from currl.tasks import Index, RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher

MAX_EXAMPLES = 100_000_000


class PoolTeacher(Teacher):
    """Serves one `Index` dimension. A score is minus the example's loss."""

    state_fields: ClassVar[tuple[str, ...]] = ("losses",)

    def __init__(self, space: TaskSpace, *, seed: int | None = None, target: RegionSpec = None) -> None:
        super().__init__(space, seed=seed, target=target)
        (index,) = space.dimensions.values()
        assert isinstance(index, Index)
        self.index = index
        self.losses = np.full(index.size, np.nan)  # NaN until an example is first scored

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        return not_a_pool(space)

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        self.losses[tasks.codes[:, 0].astype(np.intp)] = -scores


def not_a_pool(space: TaskSpace) -> str | None:
    """Why `space` is no data set with room for a number an example, as `Teacher.cannot_serve` words it."""
    index, *others = space.dimensions.values()
    if others or not isinstance(index, Index):
        return "it needs a data set: one Index, such as TaskSpace(example=Index(len(dataset)))"
    if index.size > MAX_EXAMPLES:
        return f"it keeps a number for each example, and takes at most {MAX_EXAMPLES:,} of them"
    return None


def unit_losses(losses: np.ndarray) -> np.ndarray:
    """Losses rescaled to [0, 1]. Their ratios are kept unless some are negative, which shifts them all."""
    scaled = losses / (np.abs(losses).max() or 1.0)
    scaled -= min(scaled.min(), 0.0)
    return scaled / (scaled.max() or 1.0)
