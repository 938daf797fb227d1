"""The point maze and the point mass of Florensa et al. (2018): accelerate to a goal, for a reward of 1.

Departure: the maze runs without MuJoCo. It keeps that model's mass, force, time step and friction, but its
ball collides as a square, and inelastically.
"""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from currl.batched import BatchedEnv
from currl.envs import point_kernels as kernels
from currl.envs import point_worlds
from currl.envs.single import SingleEnv
from currl.errors import CurrlError, unknown
from currl.tasks import Choice, Dimension, Tasks, TaskSpace
from currl.tasks.states import Goal, Start

WALL, FLOOR = (70, 74, 84), (235, 235, 228)
_GOAL, _POINT = (50, 170, 90), (220, 60, 60)
_PICTURE_SIDE = 240
_VARY = ("goal", "start", "both")


class BatchedPoint(BatchedEnv):
    """`vary` says what a task sets: the "goal", the "start", or "both".

    The target is every feasible goal from the origin, or with "start" the far end from every feasible start.
    """

    state_fields = ("states",)

    observations: dict[str, np.ndarray]

    def __init__(self, n_envs: int, world: point_worlds.World, vary: str) -> None:
        if vary not in _VARY:
            raise unknown("value of vary", vary, _VARY)
        self.n_envs, self.world = n_envs, world
        n = world.dimensions
        dimensions: dict[str, Dimension] = {}
        if vary != "goal":
            goal = world.far_end if vary == "start" else None
            box = world.rooms[:, 0].min(axis=0), world.rooms[:, 1].max(axis=0)
            dimensions["start"] = Start(n, *box, sample=world.sample_free, walk=world.walk, goal=goal)
        if vary != "start":
            dimensions["goal"] = Goal(n, *world.goal_range)
        self.task_space = TaskSpace(**dimensions)
        self.scored = "start" if vary == "start" else "goal"  # the dimension that the target spreads over
        origin = {"start": [0.0] * n} if vary == "both" else {}
        self.target = {**origin, self.scored: Choice(world.feasible_points.tolist())}

        low, high = (np.full(n, end, np.float32) for end in world.goal_range)
        speed = np.full(n, world.top_speed, np.float32)
        self.observation_space = spaces.Dict(
            achieved_goal=spaces.Box(low, high),
            desired_goal=spaces.Box(low, high),
            observation=spaces.Box(np.append(low, -speed), np.append(high, speed)),
        )
        self.action_space = spaces.Box(-1, 1, (n,), np.float32)
        self.states = np.zeros((n_envs, 3 * n + 1))
        widths = {"achieved_goal": n, "desired_goal": n, "observation": 2 * n}
        self.observations = {key: np.zeros((n_envs, width), np.float32) for key, width in widths.items()}
        self._succeeded = np.zeros(n_envs, bool)  # on the last step
        self._checked_space = self.task_space

    def seed(self, seed: int | None) -> None:
        """Nothing here is random."""

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        world, seen, columns = self.world, self.observations, tasks.space.columns
        if tasks.space is not self._checked_space:
            self._check(tasks.space)
        starts, goals = np.zeros((2, len(rows), world.dimensions))
        if "start" in columns:
            starts[:] = world.nearest_free(tasks.codes[:, columns["start"]])
        goals[:] = tasks.codes[:, columns["goal"]] if "goal" in columns else world.far_end
        outputs = seen["observation"], seen["achieved_goal"], seen["desired_goal"]
        kernels.reset(self.states, *outputs, rows, starts, goals)

    def _check(self, space: TaskSpace) -> None:
        for name, dimension in space.dimensions.items():
            if dimension.width != self.task_space[name].width:
                raise CurrlError(
                    f"Here a {name} is {self.task_space[name]}, not {dimension}. Build the teacher on the "
                    "task_space of an environment with the same env_kwargs."
                )
        self._checked_space = space

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n, world, seen = self.n_envs, self.world, self.observations
        actions = np.ascontiguousarray(actions, np.float32)
        results = np.empty(n, np.float32), np.empty(n, np.bool_), np.empty(n, np.bool_)
        rules = world.walls, world.limits, world.reach, world.horizon
        if actions.shape != (n, world.dimensions) or not kernels.step(
            self.states, seen["observation"], seen["achieved_goal"], actions, *rules, *results
        ):
            raise CurrlError(f"The point takes {n} actions of {world.dimensions} numbers, not {actions}.")
        self._succeeded[:] = results[1]
        return results

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        achieved = self.observations["achieved_goal"].take(rows, axis=0)
        return {"is_success": self._succeeded.take(rows), "achieved_goal": achieved}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        """For hindsight: the reward of any states for any goals, one pair or a batch."""
        distance = np.linalg.norm(np.subtract(achieved_goal, desired_goal), axis=-1)
        return (distance < self.world.reach).astype(np.float32)

    @cached_property
    def _canvas(self) -> tuple[np.ndarray, np.ndarray]:
        """The coordinate of each row or column of pixels, and the empty world."""
        low, high = self.world.goal_range
        centres = low + (np.arange(_PICTURE_SIDE) + 0.5) * (high - low) / _PICTURE_SIDE
        free = self.world.is_free(np.stack(np.meshgrid(centres, centres), axis=-1))
        return centres, np.where(free[..., None], FLOOR, WALL).astype(np.uint8)

    def render(self, row: int) -> np.ndarray:
        """The first two dimensions, with y upwards."""
        centres, picture = self._canvas[0], self._canvas[1].copy()
        for key, radius, colour in (
            ("desired_goal", self.world.reach, _GOAL),
            ("achieved_goal", 0.15, _POINT),
        ):
            x, y = self.observations[key][row, :2]
            picture[(centres[:, None] - y) ** 2 + (centres - x) ** 2 < radius**2] = colour
        return picture[::-1].copy()


class BatchedPointMaze(BatchedPoint):
    def __init__(self, n_envs: int, layout: str = "u", vary: str = "goal") -> None:
        super().__init__(n_envs, point_worlds.maze(layout), vary)


class BatchedPointMass(BatchedPoint):
    def __init__(self, n_envs: int, dimensions: int = 2, vary: str = "goal") -> None:
        super().__init__(n_envs, point_worlds.corridor(dimensions), vary)


class _SinglePoint(SingleEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012
    batch: BatchedPoint

    def default_task(self) -> dict[str, Any]:
        points = self.batch.world.feasible_points
        origin = {name: np.zeros(points.shape[1]) for name in self.task_space.dimensions}
        return origin | {self.batch.scored: points[self.np_random.integers(len(points))]}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        return self.batch.compute_reward(achieved_goal, desired_goal)

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        return self.compute_reward(achieved_goal, desired_goal) > 0


class PointMaze(_SinglePoint):
    """`currl/PointMaze-v0`, with the layout "u" or "spiral". Without a task it plays one of its target."""

    def __init__(self, layout: str = "u", vary: str = "goal", render_mode: str | None = None) -> None:
        super().__init__(BatchedPointMaze(1, layout, vary), render_mode)


class PointMass(_SinglePoint):
    """`currl/PointMass-v0`, in 2 to 6 dimensions. Without a task it plays one of its target."""

    def __init__(self, dimensions: int = 2, vary: str = "goal", render_mode: str | None = None) -> None:
        super().__init__(BatchedPointMass(1, dimensions, vary), render_mode)
