"""The simplest method: a teacher and nothing else."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from currl.state import Stateful
from currl.teachers import make_teacher
from currl.wrappers.playing import Playground
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.teacher_vec_env import TeacherVecEnv
from currl.wrappers.vec_env import vec_env_from

if TYPE_CHECKING:
    from currl.methods.problem import Problem


class Method(Stateful):
    """Builds the teacher and the environments. The teacher's state is saved with the training environment.

    A subclass takes its own options as keywords, and names what else changes in `state_fields`.
    """

    def __init__(self, problem: Problem, seed: int, **options: Any) -> None:
        self.problem = problem
        options = {"target": problem.target, **options}
        self.teacher = make_teacher(problem.teacher, problem.space, seed, **options)
        self.recipe = EnvRecipe(problem.env, problem.apply, problem.score, problem.env_kwargs)

    def learner_settings(self) -> dict[str, Any]:
        return self.problem.learner_settings()

    def training_env(self, n_envs: int) -> TeacherVecEnv:
        return vec_env_from(self.recipe, self.teacher, n_envs, self.problem.vec_env_cls)

    def playground(self, n_envs: int) -> Playground:
        """Where the learner is evaluated on the problem's tasks."""
        return Playground(self.recipe, self.problem.space, n_envs)

    def join(self, model: BaseAlgorithm) -> list[BaseCallback]:
        """Meet the learner, once it is built. Returns any callbacks that must run beside it."""
        return []

    def pictures(self, final: bool) -> dict[str, np.ndarray]:
        return {}
