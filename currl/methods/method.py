"""The simplest method: a teacher and nothing else."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from currl.state import Stateful
from currl.tasks import Tasks
from currl.teachers import make_teacher
from currl.wrappers.batched_vec_env import BatchedVecEnv
from currl.wrappers.playing import Played, Playground, Policy
from currl.wrappers.teacher_vec_env import TeacherVecEnv
from currl.wrappers.vec_env import make_vec_env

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
        self.recipe = problem.recipe

    def learner_settings(self) -> dict[str, Any]:
        return self.problem.learner_settings()

    def training_env(self, n_envs: int) -> TeacherVecEnv:
        settings = {**vars(self.recipe), "vec_env_cls": self.problem.vec_env_cls}
        self.env = make_vec_env(teacher=self.teacher, n_envs=n_envs, **settings)
        return self.env

    @property
    def is_batched(self) -> bool:
        """Whether hundreds of environments cost little more than a few."""
        return isinstance(self.env, BatchedVecEnv)

    def playground(self, n_envs: int) -> Playground:
        """Where the learner is evaluated on the problem's tasks."""
        return Playground(self.problem.recipe, self.problem.space, n_envs)

    def play(self, playground: Playground, tasks: Tasks, policy: Policy, seed: int) -> Played:
        """How it is evaluated there."""
        return playground.play(tasks, policy, seed)

    def join(self, model: BaseAlgorithm) -> list[BaseCallback]:
        """Meet the learner, once it is built. Returns any callbacks that must run beside it."""
        return []

    def pictures(self, final: bool) -> dict[str, np.ndarray]:
        return {}


class ExtraStepsMethod(Method):
    """For a teacher that takes steps by itself. Its `extra_steps` join the run's as each rollout ends."""

    state_fields: ClassVar[tuple[str, ...]] = ("counted_steps",)
    counted_steps = 0

    def join(self, model: BaseAlgorithm) -> list[BaseCallback]:
        return [CountSteps(self._new_steps)]

    def _new_steps(self) -> int:
        before, self.counted_steps = self.counted_steps, self.teacher.extra_steps
        return self.counted_steps - before


class CountSteps(BaseCallback):
    """Adds `new_steps()` to the learner's count as each rollout ends."""

    watches_steps = False

    def __init__(self, new_steps: Callable[[], int]) -> None:
        super().__init__()
        self.new_steps = new_steps

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self.model.num_timesteps += self.new_steps()
