"""The built-in problem `maze`: train on random or designed levels, and be scored on mazes unlike them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from currl.envs.maze_levels import level_space, read_level, validation_levels
from currl.errors import CurrlError
from currl.methods.films import agent_film
from currl.methods.problem import Problem
from currl.tasks import Tasks


class MazeProblem(Problem):
    """The validation mazes are no target, so that no teacher can hand them out."""

    def evaluation_tasks(self, n: int, rng: np.random.Generator) -> Tasks:
        return self.space.from_codes(validation_levels(n, rng).reshape(n, -1))

    def named_tasks(self, given: Any) -> list[tuple[Any, Mapping[str, Any]]]:
        if not isinstance(given, Mapping) or not given:
            raise CurrlError('Give mazes as an object of layouts by name, such as {"small": [">..", ".#G"]}.')
        return [(name, {"level": read_level(rows, f"The layout {name!r}")}) for name, rows in given.items()]


problem = MazeProblem(
    "currl/Maze-v0",
    space=level_space(),
    env_kwargs={"actions": 3},
    teacher="uniform",
    steps=30_000_000,
    eval_episodes=512,
    pictures=agent_film,
    learner_options={
        "policy": "MultiInputLstmPolicy",
        "n_envs": 256,
        "n_steps": 64,
        "normalize": "none",
        "n_epochs": 2,
        "batch_size": 2048,
        "learning_rate": 2e-3,
        "gamma": 0.995,
        "gae_lambda": 0.95,
        "ent_coef": 0.01,
    },
)
