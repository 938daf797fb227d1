"""What the teachers that keep a row of numbers for each task have in common."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from currl.errors import CurrlError, check_number
from currl.tasks import RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.teachers.grid import Grid
from currl.teachers.share import Share
from currl.teachers.stock import Stock
from currl.teachers.weighted import WeightedSampler

MAX_RECORD_NUMBERS = 250_000_000  # 2 GB


class Bandit(Teacher):
    """Draws arms of a `Grid` by weight, `epsilon` of them uniformly.

    If there is a target, `target_share` of all tasks come from it. The scores that one `tell` holds for
    one arm are one measurement, their mean. Subclasses implement `_learn`.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("records", "sampler", "_to_target", "_target_stock")

    def __init__(
        self,
        space: TaskSpace,
        seed: int | None,
        target: RegionSpec,
        epsilon: float,
        target_share: float,
        record_width: int,
        temperature: float | None = None,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.epsilon = check_number("epsilon", epsilon, 0, 1)
        target_share = check_number("target_share", target_share, 0, 1)
        self.grid = Grid(space)
        if self.grid.size * record_width > MAX_RECORD_NUMBERS:
            raise CurrlError(
                f"{record_width:,} numbers for each of {self.grid.size:,} tasks exceed the limit of "
                f"{MAX_RECORD_NUMBERS:,}. Use a shorter window or fewer tasks."
            )
        self.records = np.zeros((self.grid.size, record_width))
        self.sampler = WeightedSampler(self.grid.size, self.rng, temperature)
        self._to_target = Share(0.0 if self.target.is_whole else target_share, self.rng)
        self._target_stock = Stock(space)

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        return Grid.cannot_serve(space)

    @abstractmethod
    def _learn(self, arms: np.ndarray, summary: np.ndarray, scores: np.ndarray) -> None:
        """Update the records and the sampler from what `Grid.merge` made of `scores`."""

    def _choose_arms(self, n: int) -> np.ndarray:
        return self.sampler.draw(n, self.epsilon)

    def propose(self, n: int) -> Tasks:
        aims = self._to_target.fraction > 0
        if aims and n == 1 and self._to_target.includes(self.issued):
            return self._target_tasks(1)
        tasks = self.grid.tasks(self._choose_arms(n), self.sampler.stream)
        if aims and n > 1:
            rows = np.flatnonzero(self._to_target.includes(np.arange(self.issued, self.issued + n)))
            tasks.table[rows] = self._target_tasks(len(rows)).table
        return tasks

    def _target_tasks(self, n: int) -> Tasks:
        return self._target_stock.take(n, lambda count: self.target.sample(count, self.rng))

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        arms, summary = self.grid.merge(tasks, scores)
        self._learn(arms, summary, scores)

    def _layout(self) -> str:
        # Kernels trust these shapes, so a state saved under other options must not load.
        choice = "ranked" if len(self.sampler.ranks) else "weighted"
        return f"{super()._layout()} with {choice} records of shape {self.records.shape}"
