"""The built-in problem `maze`: train on random or designed levels, and be scored on mazes unlike them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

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

    def with_learner(self, learner: str) -> Self:
        other = super().with_learner(learner)
        # MaxMC compares returns with values, so the learner must see the rewards as they are.
        return replace(other, learner_options={"normalize": "none"} | other.learner_options)

    def named_tasks(self, given: Any) -> list[tuple[Any, Mapping[str, Any]]]:
        if not isinstance(given, Mapping) or not given:
            raise CurrlError('Give mazes as an object of layouts by name, such as {"small": [">..", ".#G"]}.')
        return [(name, {"level": read_level(rows, f"The layout {name!r}")}) for name, rows in given.items()]


# At the teachers' usual temperature, a third of 256 environments would replay one and the same level.
_REPLAY = {"priority": "max_mc", "temperature": 1.0}

problem = MazeProblem(
    "currl/Maze-v0",
    space=level_space(),
    env_kwargs={"actions": 3, "compact": True},
    teacher="uniform",
    teacher_options={
        "plr": _REPLAY,
        "robust-plr": _REPLAY | {"replay_probability": 0.8},
        "accel": _REPLAY | {"replay_probability": 0.8},
        "sfl": {"candidates": 1024, "keep": 128, "replay_share": 0.8},
        "paired": {"levels_per_update": 128, "builder_learning_rate": 0.01, "builder_entropy": 0.001},
    },
    steps=50_000_000,
    eval_episodes=512,
    pictures=agent_film,
    learner="currl-lstm",
    learner_options={
        "n_envs": 256,
        "n_steps": 64,
        "normalize": "none",
        "n_epochs": 1,
        "batch_size": 2048,
        "learning_rate": 5e-3,
        "final_learning_rate": 0.0,
        "gamma": 0.995,
        # In tuning these two mattered most: more entropy or a lower lambda solved far fewer mazes.
        "gae_lambda": 0.98,
        "ent_coef": 0.003,
    },
)
