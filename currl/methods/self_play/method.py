"""Self-play in `currl train`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from currl.methods.method import Method
from currl.methods.self_play.bob import ARENAS, SelfPlayVecEnv
from currl.methods.self_play.outside import OutsideArena
from currl.tasks import Tasks
from currl.teachers.self_play import SelfPlay
from currl.wrappers.playing import Played, Playground, Policy
from currl.wrappers.teacher_log import figure_pixels

_OUTSIDE_EVALUATION_ENVS = 8


class _EmptyGoalPlayground(Playground):
    """The environment as it is. Only Bob's policy is shown the empty goal."""

    with_empty_goal: Callable[[Any], Any]

    def play(self, tasks: Tasks, policy: Policy, seed: int, after_step: Callable | None = None) -> Played:
        return super().play(
            tasks, lambda seen, starts: policy(self.with_empty_goal(seen), starts), seed, after_step
        )


class SelfPlayMethod(Method):
    """Alice belongs to the training environment, and is saved with it."""

    teacher: SelfPlay

    def training_env(self, n_envs: int) -> SelfPlayVecEnv:
        self.env = SelfPlayVecEnv(self.recipe, self.teacher, n_envs, self.problem.vec_env_cls)
        return self.env

    def playground(self, n_envs: int) -> Playground:
        if isinstance(self.env.batch.arena, OutsideArena):
            n_envs = min(n_envs, _OUTSIDE_EVALUATION_ENVS)
        playground = _EmptyGoalPlayground(self.recipe, self.problem.space, n_envs)
        playground.with_empty_goal = self.env.with_empty_goal
        if type(batch := getattr(playground.venv, "batch", None)) in ARENAS:
            ARENAS[type(batch)](batch, None)  # which gives the batch's observations Bob's form, for films
        return playground

    def pictures(self, final: bool) -> dict[str, np.ndarray]:
        return {"alice": figure_pixels(self.env.feed.history.figure())} if self.teacher.games_played else {}
