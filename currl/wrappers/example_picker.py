"""From a teacher's tasks to a data set's examples."""

import numpy as np
from numpy.typing import ArrayLike

from currl.errors import CurrlError
from currl.tasks import Choice, Int, Tasks, TaskSpace


class ExamplePicker:
    """Turns tasks into positions in a data set: a task is a position, or a group to draw one from."""

    def __init__(self, space: TaskSpace, groups: ArrayLike | None = None) -> None:
        (name, dimension), *others = space.dimensions.items()
        counts_from_zero = isinstance(dimension, Int) and dimension.low == 0
        if others or not isinstance(dimension, Int | Choice) or (groups is None and not counts_from_zero):
            raise CurrlError(
                f"{space} does not name examples. Use TaskSpace(example=Index(len(dataset))), or one Index, "
                "Int or Choice of groups together with groups=, the group of each example."
            )
        self.size = dimension.size
        self._members = None
        if groups is None:
            return
        if np.ndim(groups) != 1:
            raise CurrlError(f"groups must list one group an example, not have shape {np.shape(groups)}.")
        labels, inverse = np.unique(np.asarray(groups), return_inverse=True)
        codes = np.array([space.encode(name, label) for label in labels.tolist()], np.int64)
        if len(codes) < dimension.size:
            raise CurrlError(
                f"The space has {dimension.size:,} groups, but only {len(codes):,} have an example. Leave "
                "the empty groups out of the space. If its tasks are single examples, leave out groups=."
            )
        self._first_code = codes.min()
        ranks = codes[inverse] - self._first_code
        self.size = len(ranks)
        self._members = np.argsort(ranks, kind="stable")
        self._counts = np.bincount(ranks)
        self._starts = np.cumsum(self._counts) - self._counts

    def examples(self, tasks: Tasks, rng: np.random.Generator) -> np.ndarray:
        codes = tasks.codes[:, 0].astype(np.int64)
        if self._members is None:
            return codes
        groups = codes - self._first_code
        return self._members[self._starts[groups] + rng.integers(self._counts[groups])]
