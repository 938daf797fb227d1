"""Playing given tasks without training: evaluation, and a teacher's side rollouts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from currl.errors import CurrlError
from currl.tasks import Tasks, TaskSpace
from currl.teacher import Teacher
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.vec_env import vec_env_from

MAX_EPISODE_STEPS = 1_000_000

#: Takes a batch of observations and flags for the rows that start an episode. Returns actions.
Policy = Callable[[Any, np.ndarray], np.ndarray]


@dataclass
class Played:
    scores: np.ndarray  # (n,), in the order of the tasks
    signals: dict[str, list[Any]]
    steps: int  # all that were taken, by idle environments too


class _Script(Teacher):
    """Hands out a list once and keeps its results. Environments left idle then repeat it, unrecorded."""

    def start(self, tasks: Tasks) -> None:
        self.tasks = self.space.from_codes(tasks.codes)
        self.first_id = self.issued
        self.scores = np.full(len(tasks), np.nan)
        self.signals: dict[str, list[Any]] = {name: [None] * len(tasks) for name in self.needs}
        self.unscored = len(tasks)

    def propose(self, n: int) -> Tasks:
        return self.tasks[(self.issued - self.first_id + np.arange(n)) % len(self.tasks)]

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        for row, position in enumerate((tasks.ids - self.first_id).tolist()):
            if 0 <= position < len(self.scores):
                self.scores[position] = scores[row]
                self.unscored -= 1
                for name, values in signals.items():
                    self.signals[name][position] = values[row]


class Playground:
    """Environments of its own, in which every given task is played to its end exactly once.

    Stopping at the first n endings instead would favour short episodes.
    """

    def __init__(self, recipe: EnvRecipe, space: TaskSpace, n_envs: int, needs: tuple[str, ...] = ()) -> None:
        self._script = _Script(space)
        self._script.needs = needs
        self.venv = vec_env_from(recipe, self._script, n_envs, check=False)

    def play(self, tasks: Tasks, policy: Policy, seed: int, after_step: Callable | None = None) -> Played:
        """`after_step` gets the result of each vector step."""
        script, venv = self._script, self.venv
        script.start(tasks)
        venv.feed.started = False  # drop the tasks queued by the last call
        venv.seed(seed)
        observations, starts = venv.reset(), np.ones(venv.num_envs, bool)
        steps = steps_at_last_result = 0
        while unscored := script.unscored:
            result = venv.step(policy(observations, starts))
            observations, starts = result[0], result[2]
            steps += 1
            if after_step is not None:
                after_step(*result)
            if script.unscored < unscored:
                steps_at_last_result = steps
            elif steps - steps_at_last_result > MAX_EPISODE_STEPS:
                raise CurrlError(
                    f"An episode has not ended after {MAX_EPISODE_STEPS:,} steps. Give the environment a "
                    "time limit, such as env_kwargs={'max_episode_steps': 1000}."
                )
        return Played(script.scores, script.signals, steps * venv.num_envs)

    def close(self) -> None:
        self.venv.close()
