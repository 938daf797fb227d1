"""The two teachers that every curriculum has to beat."""

from typing import ClassVar

from currl.tasks import RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.teachers.stock import Stock


class Uniform(Teacher):
    """Every task of the space equally often, whatever the scores and the target."""

    state_fields: ClassVar[tuple[str, ...]] = ("stock",)

    def __init__(self, space: TaskSpace, *, seed: int | None = None, target: RegionSpec = None) -> None:
        super().__init__(space, seed=seed, target=target)
        self.stock = Stock(space)

    def propose(self, n: int) -> Tasks:
        return self.stock.take(n, self._draw)

    def _draw(self, n: int) -> Tasks:
        return self.space.sample(n, self.rng)


class Target(Uniform):
    """Only the target tasks: direct training, with no curriculum."""

    def _draw(self, n: int) -> Tasks:
        return self.target.sample(n, self.rng)
