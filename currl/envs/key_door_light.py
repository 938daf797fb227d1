"""Key-door-light, after the maze of Sukhbaatar et al. (2018): switch on the light, open the door, cross.

Departures: the grid grows to 60 cells a side, objects are seen as offsets, and the only reward is 1 at
the flag.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from currl.batched import BatchedEnv
from currl.envs import key_door_light_kernels as kernels
from currl.envs.random import seed_streams
from currl.envs.single import SingleEnv
from currl.errors import CurrlError
from currl.tasks import Choice, Int, Tasks, TaskSpace

_COLOURS = {
    ".": (235, 235, 228),
    "#": (70, 74, 84),
    "D": (150, 90, 40),  # the closed door
    "/": (215, 190, 160),  # the open door
    "L": (245, 200, 40),
    "K": (60, 120, 220),
    "F": (50, 170, 90),
    "A": (220, 60, 60),
}
_PICTURE_SIDE = 480


class BatchedKeyDoorLight(BatchedEnv):
    """`size`, `door` and `dark` stand in for the dimensions that a teacher's space leaves out."""

    state_fields = ("states", "streams")

    task_space = TaskSpace(
        size=Int(kernels.MIN_SIZE, kernels.MAX_SIZE), door=Choice([False, True]), dark=Choice([False, True])
    )
    observations: np.ndarray

    def __init__(self, n_envs: int, size: int = kernels.MAX_SIZE, door: bool = True, dark: bool = True):
        self.n_envs = n_envs
        self.observation_space = spaces.Box(-1, 1, (kernels.OBSERVATION_WIDTH,), np.float32)
        self.action_space = spaces.Discrete(5)
        self.target = {"size": size, "door": door, "dark": dark}
        self._default_codes = self.task_space.tasks([self.target]).codes
        self.states = np.zeros((n_envs, kernels.STATE_WIDTH), np.int32)
        self.states[:, kernels.SIZE] = size
        self.observations = np.zeros((n_envs, kernels.OBSERVATION_WIDTH), np.float32)
        self.streams = seed_streams(None, n_envs)
        self._native_space = (
            self.task_space
        )  # the last space seen whose codes the kernel can read as they are

    def seed(self, seed: int | None) -> None:
        self.streams = seed_streams(seed, self.n_envs)

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        if not kernels.reset(self.states, self.streams, self.observations, rows, self._codes(tasks)):
            sizes = f"{kernels.MIN_SIZE} and {kernels.MAX_SIZE}"
            raise CurrlError(f"Key-door-light's size must be between {sizes}. Narrow {tasks.space}.")

    def _codes(self, tasks: Tasks) -> np.ndarray:
        """(k, 3) size, door and dark, whichever of them the tasks' space has, in whatever form."""
        if tasks.space is self._native_space or tasks.space == self.task_space:
            self._native_space = tasks.space
            return tasks.codes.copy()
        codes = self._default_codes.repeat(len(tasks), axis=0)
        for name in tasks.space.dimensions:
            self.task_space[name]  # an error for a name that this environment would ignore
            codes[:, self.task_space.columns[name].start] = tasks[name]
        return codes

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n = self.n_envs
        results = np.empty(n, np.float32), np.empty(n, np.bool_), np.empty(n, np.bool_)
        if not kernels.step(self.states, self.observations, np.asarray(actions, np.int64).ravel(), *results):
            raise CurrlError(f"Key-door-light takes {n} actions between 0 and 4, not {actions}.")
        return results

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"is_success": kernels.reached_flag(self.states, rows)}

    def cells(self, row: int) -> np.ndarray:
        """One row's grid as (size, size) letters, indexed [y, x]."""
        state = self.states[row]
        grid = np.full((state[kernels.SIZE],) * 2, ".")
        if state[kernels.WALL_AXIS]:
            grid[state[kernels.DOOR + 1], :] = "#"
        else:
            grid[:, state[kernels.DOOR]] = "#"
        door = "/" if state[kernels.OPEN] else "D"
        items = (kernels.DOOR, kernels.LIGHT, kernels.KEY, kernels.FLAG, kernels.AGENT)
        for item, letter in zip(items, door + "LKFA", strict=True):
            grid[state[item + 1], state[item]] = letter
        return grid

    def render(self, row: int) -> np.ndarray:
        grid = self.cells(row)
        picture = np.zeros((*grid.shape, 3), np.uint8)
        for letter, colour in _COLOURS.items():
            in_shadow = not self.states[row, kernels.LIT] and letter not in "LA"
            picture[grid == letter] = np.array(colour) // (3 if in_shadow else 1)
        cell_of_pixel = np.arange(_PICTURE_SIDE) * len(grid) // _PICTURE_SIDE
        return picture[np.ix_(cell_of_pixel, cell_of_pixel)]


class KeyDoorLight(SingleEnv):
    """`currl/KeyDoorLight-v0`. Without a task it plays its target: size 60, door closed, dark."""

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 15}  # noqa: RUF012
    batch: BatchedKeyDoorLight

    def __init__(
        self,
        size: int = kernels.MAX_SIZE,
        door: bool = True,
        dark: bool = True,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(BatchedKeyDoorLight(1, size, door, dark), render_mode)
        self.size, self.door, self.dark = size, door, dark

    def default_task(self) -> dict[str, Any]:
        return {"size": self.size, "door": self.door, "dark": self.dark}

    def render(self) -> Any:
        if self.render_mode != "ansi":
            return super().render()
        light = "light on" if self.batch.states[0, kernels.LIT] else "light off"
        return "\n".join([*map("".join, self.batch.cells(0)), light])
