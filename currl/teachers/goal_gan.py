"""Goal GAN (Florensa et al., 2018): a GAN learns to propose goals of intermediate difficulty.

Departures: labels come from the training episodes, as in the authors' maze script, so none are played only
to label. The networks are smaller. An episode's last state stands for the states that it visited.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from currl.errors import CurrlError, check_integer, check_number
from currl.tasks import RegionSpec, TaskSpace
from currl.tasks.states import Goal
from currl.teachers.labelling import INTERMEDIATE, TOO_EASY, LabellingTeacher
from currl.teachers.lsgan import LeastSquaresGan
from currl.teachers.unit_box import UnitBox, not_real_valued

ACHIEVED = "achieved_goal"
_FIRST_FIT_FACTOR = 4  # a GAN that starts afresh needs more updates than one that follows a moving frontier
_MAX_NOISE = 0.5


class GoalGan(LabellingTeacher):
    """Proposes what the generator makes, plus noise, and replays `replay_share` of old goals.

    `noise` and `spacing`, the least distance between replayed goals, are shares of each dimension's range.
    `visited` names the info key that gives the task an episode did solve, or is "trajectory" to read the
    observations' "achieved_goal". By default it is "achieved_goal" for a space that is one `Goal`, else none.
    """

    state_fields = ("gan", "is_fitted", "barren_rounds")

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        rollouts: int = 3,
        round_tasks: int = 128,
        min_success: float = 0.1,
        max_success: float = 0.9,
        noise: float = 0.05,
        replay_share: float = 1 / 3,
        spacing: float = 0.03,
        visited: str | None = "default",
        hidden_units: int = 32,
        gan_updates: int = 50,
        learning_rate: float = 0.0003,
    ) -> None:
        super().__init__(
            space, seed, target, rollouts, round_tasks, min_success, max_success, replay_share, spacing
        )
        if visited == "default":
            visited = ACHIEVED if [type(each) for each in space.dimensions.values()] == [Goal] else None
        if not isinstance(visited, str | None):
            raise CurrlError(f"visited must be an info key, 'trajectory' or None, not {visited!r}.")
        self.needs = (visited,) if visited else ()
        self.noise = check_number("noise", noise, 0, 1)
        self.gan_updates = check_integer("gan_updates", gan_updates, 1, 100_000)
        self.box = UnitBox(space)
        hidden_units = check_integer("hidden_units", hidden_units, 1, 4096)
        learning_rate = check_number("learning_rate", learning_rate, 0, 1)
        self._new_gan = partial(LeastSquaresGan, space.width, hidden_units, learning_rate)
        self.gan = self._new_gan(self.rng)
        self.is_fitted = False
        self.barren_rounds = 0  # in a row, without an intermediate goal

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        return not_real_valued(space)

    def positions(self, codes: np.ndarray) -> np.ndarray:
        return self.box.to_unit(codes)

    def draw(self, n: int) -> np.ndarray:
        if not self.is_fitted:
            return self.space.sample(n, self.rng).codes
        # Each barren round widens the search, and sends half of it over the whole space.
        noise = min(self.noise * 1.5 ** min(self.barren_rounds, 32), max(self.noise, _MAX_NOISE))
        unit = 0.5 + 0.5 * self.gan.generate(n, self.rng) + self.rng.normal(0, noise, (n, self.space.width))
        codes = self.box.from_unit(unit)
        if self.barren_rounds and (anywhere := self.rng.random(n) < 0.5).any():
            codes[anywhere] = self.space.sample(int(anywhere.sum()), self.rng).codes
        return codes

    def report(self, n: int, signals: dict[str, Any]) -> np.ndarray:
        if not self.needs:
            return super().report(n, signals)
        (name,) = self.needs
        reached = signals[name]
        if name == "trajectory":
            if not all(isinstance(each, Mapping) and ACHIEVED in each for each in reached):
                raise CurrlError(f"visited='trajectory' needs Dict observations with {ACHIEVED!r}.")
            reached = [each[ACHIEVED][-1] for each in reached]
        try:
            codes = np.asarray(reached, np.float64).reshape(n, self.space.width)
        except (TypeError, ValueError):
            codes = None
        if codes is None or not np.isfinite(codes).all():
            raise CurrlError(
                f"Each {name!r} must hold the {self.space.width} finite numbers of a task of {self.space}, "
                f"not {reached[0]!r:.80}. Correct it, or pass visited=None."
            )
        return codes

    def learn(self, codes: np.ndarray, labels: np.ndarray, reports: np.ndarray) -> None:
        # Through the box, so that a state beyond the space's bounds counts as the nearest task.
        visited = self.box.from_unit(self.box.to_unit(reports)) if self.needs else codes[:0]
        self.replay.add(visited, self.rng)
        positive = labels == INTERMEDIATE
        if self.barren_rounds and positive.any() and not len(visited):
            # The search may have found them far away, and a fitted generator rarely crosses such a gap.
            self.gan, self.is_fitted = self._new_gan(self.rng), False
        self.barren_rounds = 0 if positive.any() else self.barren_rounds + 1
        if len(visited) and not (self.is_fitted and positive.any()):
            self._fit(visited, np.ones(len(visited), bool))
            if not (labels == TOO_EASY).any():  # visited states are easier: try them before searching further
                self.barren_rounds = 0
        elif positive.any():
            self._fit(codes, positive)
        elif 0 < np.count_nonzero(labels == TOO_EASY) < len(labels) / 2:
            self._fit(codes, labels == TOO_EASY)  # the frontier lies around the few that were solved

    def _fit(self, codes: np.ndarray, positive: np.ndarray) -> None:
        updates = self.gan_updates * (1 if self.is_fitted else _FIRST_FIT_FACTOR)
        self.gan.fit(2 * self.box.to_unit(codes) - 1, positive, updates, self.rng)
        self.is_fitted = True

    def status(self) -> str:
        return "no goal is intermediate: searching more widely" if self.barren_rounds else super().status()
