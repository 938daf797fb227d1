"""What DIAYN's episodes and CARML's trials share."""

import copy
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from currl.batched import BatchedEnv, stack_observations
from currl.methods.skills.worlds import World, flattened
from currl.tasks import Tasks
from currl.teachers.skills import FIRST_ENV_CODE, REAL_REWARD, SKILL, SkillTeacher


def flat_width(space: spaces.Space) -> int:
    return flattened(space, stack_observations([copy.deepcopy(space).sample()])).size


class SkillEpisodes(BatchedEnv):
    """The learner sees the world's flattened observation, followed by `extra` numbers.

    A task of the teacher's names its skill and its reward. A task of the environment's own space is played
    for the real reward, with the teacher's best skill. `model` pays the skills; evaluation has none.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("world", "model", "skills", "is_real", "env_codes")

    observations: np.ndarray
    model: Any = None

    def __init__(self, world: World, teacher: SkillTeacher, extra: int) -> None:
        self.world, self.teacher, self.n_envs = world, teacher, world.n_envs
        self.width = flat_width(world.observation_space)
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.width + extra,), np.float32)
        self.action_space, self.task_space = world.action_space, teacher.space
        self.observations = np.zeros((self.n_envs, self.width + extra), np.float32)
        self.skills, self.is_real = np.zeros(self.n_envs, np.int64), np.ones(self.n_envs, bool)
        self.env_codes = np.zeros((self.n_envs, teacher.env_space.width))

    def seed(self, seed: int | None) -> None:
        self.world.seed(seed)

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        codes = tasks.codes
        if "real_reward" in tasks.space.dimensions:
            self.skills[rows], self.is_real[rows] = codes[:, SKILL], codes[:, REAL_REWARD]
            self.env_codes[rows] = codes[:, FIRST_ENV_CODE:]
        else:
            self.skills[rows], self.is_real[rows], self.env_codes[rows] = self.teacher.best_skill, True, codes
        self.observations[rows] = 0
        self._start_episodes(rows)

    def _start_episodes(self, rows: np.ndarray) -> None:
        self.world.reset(rows, self.teacher.env_space.from_codes(self.env_codes[rows]))
        self.observations[rows, : self.width] = self.world.states()[rows]

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"score": self.world.scores[rows], "real_return": self.world.returns[rows]}

    def render(self, row: int) -> np.ndarray:
        return self.world.render(row)
