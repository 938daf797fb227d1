"""The curricula of Zaremba and Sutskever 2014, "Learning to Execute", over any ordered dimensions.

Departures: a `Float`, or a range of more than 100 values, rises in bands. Promotion on a stall is off for
scores between 0 and 1 unless `patience_episodes` is given, because a sparse reward stalls at 0 long before
learning starts. A target that is not the hardest stage follows it as one more. The learning rate is the
learner's business, and is left alone.
"""

import math
from collections.abc import Sequence

from currl.errors import check_number
from currl.tasks import Region, RegionSpec, Tasks, TaskSpace
from currl.teachers.baselines import Uniform
from currl.teachers.ladder import Box, Rungs, covers, ladder, ordered_names
from currl.teachers.promotion import Rule, Stages


def _needs_order(space: TaskSpace) -> str | None:
    return None if ordered_names(space) else "it needs an Int, Float or Choice dimension, from easy to hard"


def _up_to_target(space: TaskSpace, rungs: dict[str, Rungs]) -> Region:
    return Box(space, {name: each.span(0, each.count - 1) for name, each in rungs.items()})


class Mix(Uniform):
    """Each ordered dimension is uniform from its easy end up to the target."""

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        descending: Sequence[str] = (),
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self._region = _up_to_target(space, ladder(self.target, descending, None))

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        return _needs_order(space)

    def _draw(self, n: int) -> Tasks:
        return self._region.sample(n, self.rng)


class Combined(Stages):
    """`Naive`, with `mix_share` of the tasks from `Mix`. Those never promote."""

    default_score = 0.95

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        mix_share: float = 0.2,
        promote_score: float | None = None,
        promote_steps: int | None = None,
        patience_episodes: int | None = None,
        demote_score: float | None = None,
        window_episodes: int = 100,
        levels: int | None = None,
        descending: Sequence[str] = (),
    ) -> None:
        super().__init__(space, seed, target, check_number("mix_share", mix_share, 0, 0.99))
        self.rule = Rule(promote_score, promote_steps, patience_episodes, demote_score, window_episodes)
        self.needs = ("length",) if promote_steps else ()
        self._rungs = ladder(self.target, descending, levels)
        self._mix = _up_to_target(space, self._rungs)
        self.n_stages = self._climb = math.prod(each.count for each in self._rungs.values())
        hardest, _ = self._lesson(self._climb - 1)
        if not self.target.is_whole and not (covers(hardest, self.target) and covers(self.target, hardest)):
            self.n_stages += 1
        self._enter(0)

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        return _needs_order(space)

    def _lesson(self, stage: int) -> tuple[Region, Rule]:
        if stage == self._climb:
            return self.target, self.rule
        spans = {}
        for name, each in self._rungs.items():
            stage, level = divmod(stage, each.count)
            spans[name] = each.span(level, level)
        return Box(self.space, spans), self.rule

    def _side_tasks(self, n: int) -> Tasks:
        return self._mix.sample(n, self.rng)


class Naive(Combined):
    """Raises the first ordered dimension to its top, then resets it and raises the next by one, and so on."""

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        promote_score: float | None = None,
        promote_steps: int | None = None,
        patience_episodes: int | None = None,
        demote_score: float | None = None,
        window_episodes: int = 100,
        levels: int | None = None,
        descending: Sequence[str] = (),
    ) -> None:
        super().__init__(
            space,
            seed=seed,
            target=target,
            mix_share=0,
            promote_score=promote_score,
            promote_steps=promote_steps,
            patience_episodes=patience_episodes,
            demote_score=demote_score,
            window_episodes=window_episodes,
            levels=levels,
            descending=descending,
        )
