"""The places a point moves in: the mazes and the narrow box of Florensa et al. (2018)."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from currl.envs import point_kernels as kernels
from currl.envs.point_kernels import BALL_RADIUS, CELL
from currl.errors import check_integer, unknown

# Rows run along y. Each maze has its grid, the low and high ends of its goal box, and its horizon.
_MAZES = {
    "u": (("#####", "#S..#", "###.#", "#...#", "#####"), (-3.0, 7.0), 200),
    "spiral": (
        ("#######", "#.....#", "#.###.#", "#.#S..#", "#.#####", "#.....#", "#######"),
        (-7.0, 7.0),
        500,
    ),
}
_POINTS_PER_CELL_SIDE = 4
_MASS_GRID = (10, 50)


@dataclass(frozen=True, eq=False)
class World:
    """The point starts at rest at the origin, unless its task names another start."""

    walls: np.ndarray  # see `point_kernels`
    limits: np.ndarray
    rooms: np.ndarray  # (k, 2, dimensions): the low and high corners of equal boxes, which are the free space
    goal_range: tuple[float, float]
    reach: float  # how near to its goal the point must come
    horizon: int
    top_speed: float
    feasible_points: np.ndarray  # (k, dimensions), spread evenly over the free space
    far_end: np.ndarray  # the goal of tasks that vary only the start

    @property
    def dimensions(self) -> int:
        return self.limits.shape[1]

    def sample_free(self, n: int, rng: np.random.Generator) -> np.ndarray:
        rooms = self.rooms[rng.integers(len(self.rooms), size=n)]
        return self.nearest_free(rng.uniform(rooms[:, 0], rooms[:, 1]))

    def nearest_free(self, points: np.ndarray) -> np.ndarray:
        """Each of (n, dimensions) points, or else the nearest place where the point fits."""
        return kernels.nearest_inside(np.array(points, np.float64, order="C"), self._clearings)

    @cached_property
    def _clearings(self) -> np.ndarray:
        """Boxes, as in `rooms`, that between them hold every position the point can take."""
        if not self.walls.size:
            return self.rooms
        centres = self.rooms.mean(axis=1)
        first, second = np.nonzero(np.triu(np.abs(centres[:, None] - centres).sum(axis=2) == CELL))
        pairs = np.concatenate([self.rooms[first], self.rooms[second]], axis=1)
        margin = BALL_RADIUS + 1e-6
        return np.stack([pairs.min(axis=1) + margin, pairs.max(axis=1) - margin], axis=1)

    def walk(self, starts: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Where points that start at rest are after `steps` standard normal actions."""
        states = np.hstack([self.nearest_free(starts.astype(np.float64)), np.zeros(starts.shape)])
        kernels.drift(
            states, rng.standard_normal((steps, *starts.shape), np.float32), self.walls, self.limits
        )
        return states[:, : self.dimensions]

    def is_free(self, points: np.ndarray) -> np.ndarray:
        """For (..., k) points, whether their first k coordinates lie in the free space."""
        low, high = (self.rooms[:, corner, : points.shape[-1]] for corner in (0, 1))
        in_room = ((points[..., None, :] >= low) & (points[..., None, :] <= high)).all(axis=-1)
        return np.asarray(in_room.any(axis=-1))


def maze(layout: str) -> World:
    if not isinstance(layout, str) or layout not in _MAZES:
        raise unknown("maze layout", layout, _MAZES)
    return _maze(layout)


@cache
def _maze(layout: str) -> World:
    rows, goal_range, horizon = _MAZES[layout]
    grid = np.array([list(row) for row in rows])
    start = np.argwhere(grid == "S")[0, ::-1]
    centres = CELL * (np.argwhere(grid != "#")[:, ::-1] - start)
    low = CELL * (-start - 0.5)
    side = CELL * ((np.arange(_POINTS_PER_CELL_SIDE) + 0.5) / _POINTS_PER_CELL_SIDE - 0.5)
    offsets = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    return World(
        walls=grid == "#",
        limits=np.array([low, low + CELL * len(grid)]),
        rooms=np.stack([centres - CELL / 2, centres + CELL / 2], axis=1),
        goal_range=goal_range,
        reach=0.3,
        horizon=horizon,
        top_speed=kernels.MAX_BALL_SPEED,
        feasible_points=(centres[:, None] + offsets).reshape(-1, 2),
        far_end=np.array([0.0, 4.0] if layout == "u" else [4.0, 4.0]),
    )


def corridor(dimensions: int) -> World:
    return _corridor(check_integer("dimensions", dimensions, 2, 6))


@cache
def _corridor(dimensions: int) -> World:
    high = np.array([1.0, 5.0, *[0.3] * (dimensions - 2)])
    limits = np.array([-high, high])
    # A grid over the two wide dimensions. A Kronecker sequence fills the others evenly.
    wide = (np.argwhere(np.ones(_MASS_GRID)) + 0.5) / _MASS_GRID
    narrow = np.arange(1, len(wide) + 1)[:, None] * np.sqrt([2, 3, 5, 7][: dimensions - 2]) % 1
    return World(
        walls=np.zeros((0, 0), bool),
        limits=limits,
        rooms=limits[None],
        goal_range=(-5.0, 5.0),
        reach=0.3 * math.sqrt(dimensions / 2),
        horizon=200,
        top_speed=kernels.MAX_MASS_SPEED,
        feasible_points=(2 * np.hstack([wide, narrow]) - 1) * high,
        far_end=np.array([0.0, 4.5, *[0.0] * (dimensions - 2)]),
    )
