"""A skill teacher's environments, for training and for evaluation."""

from typing import Any

import numpy as np

from currl.errors import CurrlError
from currl.methods.skills.carml import CarmlTrials
from currl.methods.skills.diayn import DiaynEpisodes
from currl.methods.skills.episodes import SkillEpisodes
from currl.methods.skills.worlds import SerialWorld, make_world
from currl.state import State
from currl.tasks import TaskSpace
from currl.teacher import Teacher
from currl.teachers.baselines import Uniform
from currl.teachers.skills import Carml, SkillTeacher
from currl.wrappers.batched_vec_env import BatchedVecEnv
from currl.wrappers.feed import TaskFeed
from currl.wrappers.playing import Playground, _Script
from currl.wrappers.recipe import EnvRecipe


class SkillVecEnv(BatchedVecEnv):
    """An episode's last info holds the environment's own "score" and "real_return", whatever was paid.

    With `script`, that teacher hands out the tasks, and nothing is learnt.
    """

    batch: SkillEpisodes

    def __init__(
        self,
        recipe: EnvRecipe,
        teacher: SkillTeacher,
        n_envs: int,
        vec_env_cls: Any = None,
        script: Teacher | None = None,
    ) -> None:
        if vec_env_cls is not None:
            raise CurrlError("Skill discovery steps its environments in this process. Leave out vec_env_cls.")
        world = make_world(recipe, teacher.env_space, n_envs)
        if script is None and isinstance(world, SerialWorld):
            recipe.check(Uniform(teacher.env_space, seed=0))
        kind: Any = CarmlTrials if isinstance(teacher, Carml) else DiaynEpisodes
        batch = kind(world, teacher, trains=script is None)
        super().__init__(batch, TaskFeed(script or teacher, n_envs, "score", lookahead=False), recipe)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.needs_reset = self.feed.started and not self.batch.world.is_exact
        if self.needs_reset:  # with new seeds, or the run's first episodes would come round again
            self.seed(int(np.random.default_rng([self._clock, self.teacher.issued]).integers(2**31)))

    def close(self) -> None:
        self.batch.world.close()


class SkillPlayground(Playground):
    """Plays tasks of `space`, the environment's or the teacher's, and always pays the real reward."""

    venv: SkillVecEnv

    def __init__(self, recipe: EnvRecipe, teacher: SkillTeacher, space: TaskSpace, n_envs: int) -> None:
        self._script = _Script(space)
        self.venv = SkillVecEnv(recipe, teacher, n_envs, script=self._script)
