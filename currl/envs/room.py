"""A square room with coloured objects on its floor, and a goal that the agent cannot see.

The room spans −1 to 1 on a lattice. Every episode starts in the middle and lasts `horizon` steps.
"""

from functools import cache

import numpy as np
from gymnasium import spaces

from currl.batched import BatchedEnv
from currl.envs.single import SingleEnv
from currl.errors import CurrlError, check_integer, unknown
from currl.tasks import Float, Tasks, TaskSpace

REACH = 0.25  # an episode that ends this near to the goal is a success
GOAL_RANGE = 0.8
DISTANCE_COST = 0.1
VIEW_PIXELS, VIEW_WIDTH = 8, 2.0
MOVES = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])

_OBJECTS = {  # by place
    (-0.6, 0.55): (0.9, 0.15, 0.15),
    (0.5, 0.65): (0.15, 0.75, 0.2),
    (0.7, -0.35): (0.15, 0.3, 0.95),
    (-0.15, -0.65): (0.95, 0.85, 0.1),
    (-0.7, -0.2): (0.75, 0.2, 0.85),
}
_OBJECT_RADIUS, _FLOOR, _WALL = 0.2, 0.55, 0.1
_PICTURE_SIDE = 240
_OBSERVATIONS, _REWARDS = ("position", "pixels"), ("distance", "sparse")


class BatchedRoom(BatchedEnv):
    """Nine actions move by one cell or none; there are `size` cells from the middle to a wall.

    `observation` is the "position", or "pixels": 8 × 8 × 3 floats from a camera that looks down from above
    the agent. `reward` is minus a tenth of the "distance" to the goal, or "sparse": 0.1 within reach of it.
    """

    state_fields = ("cells", "goals", "times")

    observations: np.ndarray

    def __init__(
        self,
        n_envs: int,
        observation: str = "position",
        reward: str = "distance",
        size: int = 16,
        horizon: int = 32,
    ) -> None:
        if observation not in _OBSERVATIONS:
            raise unknown("observation", observation, _OBSERVATIONS)
        if reward not in _REWARDS:
            raise unknown("reward", reward, _REWARDS)
        self.n_envs, self.sparse = n_envs, reward == "sparse"
        self.size, self.horizon = check_integer("size", size, 4, 64), check_integer("horizon", horizon, 1)
        self._views = room_views(self.size, observation)
        shape = self._views.shape[2:]
        self.observation_space = spaces.Box(0 if observation == "pixels" else -1, 1, shape, np.float32)
        self.action_space = spaces.Discrete(len(MOVES))
        self.task_space = TaskSpace(x=Float(-GOAL_RANGE, GOAL_RANGE), y=Float(-GOAL_RANGE, GOAL_RANGE))
        self.cells, self.goals = np.zeros((n_envs, 2), np.int64), np.zeros((n_envs, 2))
        self.times = np.zeros(n_envs, np.int64)
        self.observations = np.zeros((n_envs, *shape), np.float32)

    @property
    def positions(self) -> np.ndarray:
        return self.cells / self.size

    def seed(self, seed: int | None) -> None:
        """Nothing here is random."""

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        self.goals[rows] = np.column_stack([tasks["x"], tasks["y"]])
        self.cells[rows] = self.times[rows] = 0
        self.observations[rows] = self._views[self.size, self.size]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions = np.asarray(actions)
        if actions.shape != (self.n_envs,) or not 0 <= actions.min() <= actions.max() < len(MOVES):
            raise CurrlError(f"The room takes {self.n_envs} actions from 0 to 8, not {actions}.")
        moved = self.cells + MOVES.take(actions.astype(np.int64), axis=0)
        self.cells = np.minimum(np.maximum(moved, -self.size), self.size)
        self.times += 1
        x, y = (self.cells + self.size).T
        self.observations[:] = self._views[x, y]
        distances = self._distances()
        rewards = DISTANCE_COST * (distances < REACH if self.sparse else -distances)
        return rewards.astype(np.float32), np.zeros(self.n_envs, bool), self.times >= self.horizon

    def _distances(self) -> np.ndarray:
        return np.hypot(*(self.positions - self.goals).T)

    def mean_distances(self, returns: np.ndarray) -> np.ndarray:
        """How far from the goal episodes kept, given their returns under the "distance" reward."""
        return returns / (-DISTANCE_COST * self.horizon)

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"is_success": self._distances().take(rows) < REACH}

    def render(self, row: int) -> np.ndarray:
        """The whole room with y upwards, the agent as a dot, and the goal as a ring."""
        points = _grid(_PICTURE_SIDE, 2.2)
        picture = _colours(points, blur=0.01)
        picture[np.abs(np.linalg.norm(points - self.goals[row], axis=-1) - REACH) < 0.015] = 1
        picture[np.linalg.norm(points - self.positions[row], axis=-1) < 0.06] = 0
        return (255 * picture).astype(np.uint8)


def _grid(pixels: int, width: float) -> np.ndarray:
    """(pixels, pixels, 2): the centres of a square picture's pixels."""
    centres = width * ((np.arange(pixels) + 0.5) / pixels - 0.5)
    return np.stack(np.meshgrid(centres, -centres), axis=-1)


def _colours(points: np.ndarray, blur: float) -> np.ndarray:
    """The room's colour at (..., 2) points. Edges are `blur` wide, as a pixel of that width sees them."""
    colours = np.full((*points.shape[:-1], 3), _FLOOR)
    layers = [(_OBJECT_RADIUS - np.linalg.norm(points - at, axis=-1), hue) for at, hue in _OBJECTS.items()]
    for depth, hue in (*layers, (np.abs(points).max(axis=-1) - 1, (_WALL,) * 3)):
        colours += np.clip(0.5 + depth / blur, 0, 1)[..., None] * (hue - colours)
    return colours


@cache
def room_views(size: int, observation: str) -> np.ndarray:
    """The observation in every cell, indexed by x and y."""
    line = np.linspace(-1, 1, 2 * size + 1)
    views = np.stack(np.meshgrid(line, line, indexing="ij"), axis=-1)
    if observation == "pixels":
        views = _colours(views[:, :, None, None] + _grid(VIEW_PIXELS, VIEW_WIDTH), VIEW_WIDTH / VIEW_PIXELS)
    return views.astype(np.float32)


class Room(SingleEnv):
    """`currl/Room-v0`. A task is the goal's `x` and `y`."""

    def __init__(
        self,
        observation: str = "position",
        reward: str = "distance",
        size: int = 16,
        horizon: int = 32,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(BatchedRoom(1, observation, reward, size, horizon), render_mode)
