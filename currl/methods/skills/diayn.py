"""DIAYN's discriminator, and episodes in which the learner is shown its skill.

Departure: the learner is whichever the run names, PPO by default, with its own entropy bonus. Rewards are
computed as they are earned, so a replay buffer holds those of older discriminators.
"""

import math

import numpy as np

from currl.errors import CurrlError
from currl.methods.skills.classifier import Classifier
from currl.methods.skills.episodes import SkillEpisodes
from currl.methods.skills.worlds import StepResult, World
from currl.state import Stateful
from currl.tasks import Tasks
from currl.teachers.skills import Diayn

_REWARD_SCALE = 0.1  # so that values stay near 1, and their errors do not drown the policy's gradient
_STEPS_AN_UPDATE = 1024
_RECENT_STEPS, _RECENT_NUMBERS = 32_768, 4_000_000  # limits on what the discriminator is trained on


class Discriminator(Stateful):
    """q(z | s), trained on the latest steps."""

    state_fields = ("classifier", "rng", "states", "skills", "seen")

    def __init__(self, teacher: Diayn, width: int) -> None:
        if teacher.features and max(teacher.features) >= width:
            raise CurrlError(
                f"The flattened observation has {width} numbers, so features must be below that."
            )
        self._teacher, self._features = teacher, teacher.features or slice(None)
        width = len(teacher.features or range(width))
        self.rng = np.random.default_rng(teacher.rng.integers(2**63))
        self.classifier = Classifier([width, 64, 32, teacher.skills], int(self.rng.integers(2**31)))
        size = min(_RECENT_STEPS, max(_RECENT_NUMBERS // width, _STEPS_AN_UPDATE))
        self.states, self.skills = np.zeros((size, width), np.float32), np.zeros(size, np.int64)  # a ring
        self.seen = 0

    def log_probabilities(self, states: np.ndarray) -> np.ndarray:
        """(n, skills)"""
        return self.classifier.log_probabilities(states[:, self._features])

    def rewards(self, states: np.ndarray, skills: np.ndarray) -> np.ndarray:
        """log q(z | s) − log p(z)"""
        return self.log_probabilities(states)[np.arange(len(skills)), skills] + math.log(self._teacher.skills)

    def learn(self, states: np.ndarray, skills: np.ndarray) -> None:
        places = np.arange(self.seen, self.seen + len(skills)) % len(self.skills)
        self.states[places], self.skills[places] = states[:, self._features], skills
        before, self.seen = self.seen, self.seen + len(skills)
        updates = self.seen // _STEPS_AN_UPDATE - before // _STEPS_AN_UPDATE
        if updates and self.seen >= len(self.skills) // 4:  # the first states are too alike to set a scale
            accuracy = self.classifier.fit(
                self.states[: self.seen], self.skills[: self.seen], updates, self.rng
            )
            self._teacher.findings["accuracy"] = accuracy


class DiaynEpisodes(SkillEpisodes):
    """The skill follows the observation, one-hot."""

    model: Discriminator

    def __init__(self, world: World, teacher: Diayn, trains: bool) -> None:
        super().__init__(world, teacher, teacher.skills)
        if trains:
            self.model = Discriminator(teacher, self.width)

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        super().reset(rows, tasks)
        self.observations[rows, self.width + self.skills[rows]] = 1

    def step(self, actions: np.ndarray) -> StepResult:
        rewards, terminated, truncated = self.world.step(actions)
        self.observations[:, : self.width] = states = self.world.states()
        if self.model is not None and len(rows := (~self.is_real).nonzero()[0]):
            states, skills = states.take(rows, axis=0), self.skills.take(rows)
            rewards[rows] = _REWARD_SCALE * self.model.rewards(states, skills)
            self.model.learn(states, skills)
        return rewards, terminated, truncated
