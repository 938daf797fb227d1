"""PAIRED in a run: the antagonist is a second learner like the first, and the builder's moves are steps."""

from __future__ import annotations

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from currl.errors import CurrlError
from currl.methods.learners import make_learner
from currl.methods.method import ExtraStepsMethod
from currl.teachers.paired import ANTAGONIST

_LEARNERS = ("currl-ppo", "currl-lstm")  # those that let another player train in their environments


class PairedMethod(ExtraStepsMethod):
    """The run's learner is the protagonist. The antagonist is saved with it, as one of its players."""

    def join(self, model: BaseAlgorithm) -> list[BaseCallback]:
        if self.problem.learner not in _LEARNERS:
            raise CurrlError(
                f"paired trains an antagonist beside the learner, which {self.problem.learner} cannot do. "
                f"Use the learner {' or '.join(_LEARNERS)}."
            )
        protagonist: Any = model
        # Rewards and observations reach the antagonist through the protagonist's normaliser.
        settings = self.learner_settings() | {"normalize": "none"}
        protagonist.players[ANTAGONIST] = make_learner(
            self.problem.learner, protagonist.env, protagonist.seed + 2**30, settings
        )
        return super().join(model)
