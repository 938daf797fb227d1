"""The long hallway of Sukhbaatar et al. (2018): walk along a chain of cells, and stop on the goal.

Cells are one-hot, so nothing in an observation says which are neighbours. Departure: the only reward is 1
for stopping on the goal.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from numba import njit

from currl.batched import BatchedEnv
from currl.envs.single import SingleEnv
from currl.errors import CurrlError, check_integer
from currl.tasks import Choice, Int, Tasks, TaskSpace

LEFT, RIGHT, STOP = range(3)
CELL, GOAL, STOPPED, TIME = range(4)  # the columns of a state row
LENGTH, MAX_LENGTH = 25, 1000
SPARE_STEPS = 5  # the horizon is the length and this many more
_KEYS = ("observation", "achieved_goal", "desired_goal")
_FLOOR, _GOAL, _AGENT, _LINES = (235, 235, 228), (50, 170, 90), (220, 60, 60), (70, 74, 84)
_CELL_PIXELS = 24


@njit(cache=True)
def _place(states: np.ndarray, views: tuple, rows: np.ndarray, cells: np.ndarray, goals: np.ndarray) -> None:
    observation, achieved, desired = views
    for i, row in enumerate(rows):
        states[row, CELL], states[row, GOAL], states[row, STOPPED], states[row, TIME] = (
            cells[i],
            goals[i],
            0,
            0,
        )
        observation[row], achieved[row], desired[row] = 0, 0, 0
        observation[row, cells[i]] = achieved[row, cells[i]] = desired[row, goals[i]] = desired[row, -1] = 1


@njit(cache=True)
def _step(states: np.ndarray, views: tuple, rows: np.ndarray, actions: np.ndarray, results: tuple) -> bool:
    """False, and no change, if an action is invalid."""
    if len(actions) != len(rows) or actions.min() < LEFT or actions.max() > STOP:
        return False
    observation, achieved, _ = views
    rewards, terminated, truncated = results
    length = observation.shape[1]
    for i, row in enumerate(rows):
        before = states[row, CELL]
        cell = min(max(before + (actions[i] == RIGHT) - (actions[i] == LEFT), 0), length - 1)
        stopped = actions[i] == STOP
        states[row, CELL], states[row, STOPPED] = cell, stopped
        states[row, TIME] += 1
        observation[row, before] = achieved[row, before] = 0
        observation[row, cell] = achieved[row, cell] = 1
        achieved[row, -1] = stopped
        rewards[i] = stopped and cell == states[row, GOAL]
        terminated[i] = stopped
        truncated[i] = not stopped and states[row, TIME] >= length + SPARE_STEPS
    return True


def compute_reward(achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any = None) -> np.ndarray:
    """For one pair of goals, or for a batch of them."""
    return (np.asarray(achieved_goal) == desired_goal).all(axis=-1).astype(np.float32)


class BatchedHallway(BatchedEnv):
    """A goal is a one-hot cell, then 1 if the agent has stopped. So the reward depends on the goals alone."""

    state_fields = ("states",)
    observations: dict[str, np.ndarray]
    compute_reward = staticmethod(compute_reward)

    def __init__(self, n_envs: int, length: int = LENGTH) -> None:
        self.n_envs = n_envs
        self.length = check_integer("The hallway's length", length, 2, MAX_LENGTH)
        self.task_space = TaskSpace(start=Int(0, length - 1), goal=Int(0, length - 1))
        widths = dict(zip(_KEYS, (length, length + 1, length + 1), strict=True))
        self.observation_space = spaces.Dict({key: spaces.Box(0, 1, (n,)) for key, n in widths.items()})
        self.action_space = spaces.Discrete(3)
        self.observations = {key: np.zeros((n_envs, n), np.float32) for key, n in widths.items()}
        self.states = np.zeros((n_envs, 4), np.int64)
        self._all_rows = np.arange(n_envs)
        self._checked_space = self.task_space

    def seed(self, seed: int | None) -> None:
        """A task leaves nothing to chance."""

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        if tasks.space is not self._checked_space:
            self._check(tasks.space)
        self.place(rows, *(tasks[name].astype(np.int64, copy=False) for name in ("start", "goal")))

    def _check(self, space: TaskSpace) -> None:
        if set(space.dimensions) != {"start", "goal"}:
            raise CurrlError(
                f"The hallway's tasks have a start and a goal, as in {self.task_space}, not {space}."
            )
        for name, dimension in space.dimensions.items():
            if not isinstance(dimension, Int | Choice):
                raise CurrlError(
                    f"The hallway's {name} is a cell: make it an Int or a Choice, not {dimension}."
                )
            for cell in (
                dimension.values if isinstance(dimension, Choice) else (dimension.low, dimension.high)
            ):
                self.task_space.encode(name, cell)
        self._checked_space = space

    def place(self, rows: np.ndarray, cells: np.ndarray, goals: np.ndarray) -> None:
        _place(self.states, self._views(), rows, cells, goals)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.step_rows(self._all_rows, actions)

    def step_rows(self, rows: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n = len(rows)
        results = np.empty(n, np.float32), np.empty(n, np.bool_), np.empty(n, np.bool_)
        if not _step(self.states, self._views(), rows, np.asarray(actions, np.int64).ravel(), results):
            raise CurrlError(f"The hallway takes {n} actions between 0 and 2, not {actions}.")
        return results

    def _views(self) -> tuple[np.ndarray, ...]:
        return tuple(self.observations[key] for key in _KEYS)

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        states = self.states.take(rows, axis=0)
        return {"is_success": (states[:, CELL] == states[:, GOAL]) & (states[:, STOPPED] == 1)}

    def render(self, row: int) -> np.ndarray:
        cells = np.full((self.length, _CELL_PIXELS, _CELL_PIXELS, 3), _LINES, np.uint8)
        cells[:, 1:-1, 1:-1] = _FLOOR
        cells[self.states[row, GOAL], 1:-1, 1:-1] = _GOAL
        cells[self.states[row, CELL], 6:-6, 6:-6] = _AGENT
        return np.hstack(list(cells))


class Hallway(SingleEnv):
    """`currl/Hallway-v0`. Actions: left, right, stop. Without a task, the start and the goal are random."""

    compute_reward = staticmethod(compute_reward)

    def __init__(self, length: int = LENGTH, render_mode: str | None = None) -> None:
        super().__init__(BatchedHallway(1, length), render_mode)
