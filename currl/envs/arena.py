"""What self-play needs of an environment, for many copies at once: to save, restore and compare states."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space, spaces

from currl.batched import Observations
from currl.state import Stateful
from currl.tasks import RegionSpec, Tasks, TaskSpace

StepResult = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Arena(Stateful, ABC):
    """An environment in goal-conditioned form. A row plays either an ordinary episode or a game.

    `rows` are int64, states are (k, width) arrays, and `observations` is written in place. An ordinary
    episode is the environment's own, with an empty goal.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("observations",)

    observation_space: Space
    action_space: Space
    observations: Observations
    max_steps: int  # that Alice and Bob share in a game
    has_stop = False  # whether an action ends the episode by itself, so that Alice needs no other STOP
    objects: tuple[str, ...] = ()  # those that `touched` counts

    def default_games(self, space: TaskSpace, mode: str) -> RegionSpec:
        """The tasks that games are played on, unless the teacher names others."""
        return None

    @abstractmethod
    def seed(self, seed: int | None) -> None:
        """Restart the generators; row i gets `seed + i`."""

    @abstractmethod
    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        """Start ordinary episodes."""

    @abstractmethod
    def save(self, rows: np.ndarray) -> np.ndarray: ...

    def openings(self, rows: np.ndarray) -> np.ndarray:
        """Where Alice starts, in rows that have just been reset."""
        return self.save(rows)

    @abstractmethod
    def pose(self, rows: np.ndarray, starts: np.ndarray, goals: np.ndarray, clocks: np.ndarray) -> None:
        """Turn rows that have just been reset into games, of which `clocks` steps are already spent."""

    @abstractmethod
    def already_won(self, starts: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """(k,) bool: the games that Bob wins without a step."""

    @abstractmethod
    def step(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        """Step only `rows`. Returns new (k,) arrays: rewards, terminated, truncated, and goal met."""

    @abstractmethod
    def scores(self, rows: np.ndarray) -> np.ndarray:
        """(k,) float64, for the ordinary episodes that have just ended. Other rows may give anything."""

    def touched(self, rows: np.ndarray) -> np.ndarray:
        """How many of `objects` each row has used since it was posed."""
        return np.zeros(len(rows), np.int64)

    def with_empty_goal(self, observations: Any) -> Observations:
        """A batch of the environment's own observations, as Bob sees them in ordinary episodes."""
        assert isinstance(self.observation_space, spaces.Box)
        padded = np.zeros((len(observations), *self.observation_space.shape), np.float32)
        padded[:, : observations.shape[1]] = observations
        return padded

    @abstractmethod
    def render(self, row: int) -> np.ndarray: ...

    def close(self) -> None:
        pass
