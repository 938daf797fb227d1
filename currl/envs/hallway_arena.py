"""The hallway, for self-play."""

from typing import Any

import numpy as np

from currl.envs.arena import Arena, StepResult
from currl.envs.hallway import CELL, SPARE_STEPS, BatchedHallway
from currl.tasks import Tasks


class HallwayArena(Arena):
    """The hallway has goals already, so a game looks just like an ordinary episode. A state is a cell."""

    state_fields = ("batch",)
    has_stop = True

    def __init__(self, batch: BatchedHallway, max_steps: int | None) -> None:
        self.batch = batch
        self.max_steps = max_steps or 2 * (batch.length + SPARE_STEPS)
        self.observation_space, self.action_space = batch.observation_space, batch.action_space

    @property
    def observations(self) -> Any:
        return self.batch.observations

    @observations.setter
    def observations(self, observations: Any) -> None:
        self.batch.observations = observations

    def seed(self, seed: int | None) -> None:
        self.batch.seed(seed)

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        self.batch.reset(rows, tasks)

    def save(self, rows: np.ndarray) -> np.ndarray:
        return self.batch.states[rows, CELL : CELL + 1]

    def pose(self, rows: np.ndarray, starts: np.ndarray, goals: np.ndarray, clocks: np.ndarray) -> None:
        self.batch.place(rows, starts.ravel(), goals.ravel())

    def already_won(self, starts: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return np.zeros(len(starts), bool)  # Bob still has to stop

    def step(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        rewards, terminated, truncated = self.batch.step_rows(rows, actions)
        return rewards, terminated, truncated, rewards > 0

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.batch.info(rows)["is_success"].astype(np.float64)

    def with_empty_goal(self, observations: Any) -> Any:
        return observations

    def render(self, row: int) -> np.ndarray:
        return self.batch.render(row)
