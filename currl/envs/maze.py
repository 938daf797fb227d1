"""The benchmark maze of level design, 13×13 with a 5×5 view, as in JaxUED (Coward et al., 2024)."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numba import njit

from currl.batched import BatchedEnv
from currl.envs.maze_levels import AGENT, FLOOR, GOAL, SIDE, WALL, level_space, level_text
from currl.envs.single import SingleEnv
from currl.errors import CurrlError, check_flag, check_integer
from currl.tasks import Tasks

HORIZON = 250
VIEW = 5
LEFT, RIGHT, FORWARD = range(3)  # any further actions do nothing
X, Y, HEADING, TIME, SOLVED = range(5)  # the columns of a state row; x and y count the margin

_MARGIN = VIEW - 1  # of walls around each grid, so that no view needs a bounds check
_MOVES = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])  # x and y, by heading
_APPEARANCE = np.array([[1, 0], [2, 5], [8, 1]], np.float32) / np.float32(10)  # MiniGrid's kind and colour
_COLOURS = np.array([[235, 235, 228], [70, 74, 84], [50, 170, 90], *[[220, 60, 60]] * 4], np.uint8)
_CELL_PIXELS = 24


@njit(cache=True)
def _observe(
    grids: np.ndarray, states: np.ndarray, row: int, images: np.ndarray, headings: np.ndarray
) -> None:
    """An image is indexed from the agent's left to its right, and then from far to near."""
    headings[row] = heading = states[row, HEADING]
    dx, dy = _MOVES[heading, 0], _MOVES[heading, 1]
    for across in range(VIEW):
        for along in range(VIEW):
            ahead, right = VIEW - 1 - along, across - VIEW // 2
            cell = grids[
                row, states[row, Y] + ahead * dy + right * dx, states[row, X] + ahead * dx - right * dy
            ]
            images[row, across, along, 0] = _APPEARANCE[cell, 0]
            images[row, across, along, 1] = _APPEARANCE[cell, 1]


@njit(cache=True)
def _encode(images: np.ndarray, vectors: np.ndarray, rows: np.ndarray, actions: np.ndarray) -> None:
    """The compact form: ±0.5 for wall or not, then 2 at the goal, then 1 at the last action (-1: none)."""
    cells = VIEW * VIEW
    for i in range(len(rows)):
        row = rows[i]
        for across in range(VIEW):
            for along in range(VIEW):
                kind, place = images[row, across, along, 0], across * VIEW + along
                vectors[row, place] = (kind == _APPEARANCE[WALL, 0]) - 0.5
                vectors[row, cells + place] = 2.0 * (kind == _APPEARANCE[GOAL, 0])
        for action in range(vectors.shape[1] - 2 * cells):
            vectors[row, 2 * cells + action] = action == actions[i]


@njit(cache=True)
def _reset(
    grids: np.ndarray,
    states: np.ndarray,
    images: np.ndarray,
    headings: np.ndarray,
    rows: np.ndarray,
    levels: np.ndarray,
) -> bool:
    """False, and no change, unless each of the (k, 169) levels has known cells, one goal and one agent."""
    for i in range(len(rows)):
        goals = agents = 0
        for cell in levels[i]:
            if not FLOOR <= cell <= AGENT + 3:
                return False
            goals += cell == GOAL
            agents += cell >= AGENT
        if goals != 1 or agents != 1:
            return False
    for i in range(len(rows)):
        row = rows[i]
        for place in range(SIDE * SIDE):
            cell, y, x = levels[i, place], _MARGIN + place // SIDE, _MARGIN + place % SIDE
            grids[row, y, x] = cell if cell < AGENT else FLOOR
            if cell >= AGENT:
                states[row, X], states[row, Y], states[row, HEADING] = x, y, cell - AGENT
        states[row, TIME] = states[row, SOLVED] = 0
        _observe(grids, states, row, images, headings)
    return True


@njit(cache=True)
def _step(
    grids: np.ndarray, states: np.ndarray, images: np.ndarray, headings: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rewards, ended = np.zeros(len(states), np.float32), np.empty(len(states), np.bool_)
    for row in range(len(states)):
        action, heading = actions[row], states[row, HEADING]
        states[row, TIME] += 1
        states[row, HEADING] = (heading + (action == RIGHT) + 3 * (action == LEFT)) % 4
        x, y = states[row, X] + _MOVES[heading, 0], states[row, Y] + _MOVES[heading, 1]
        if action == FORWARD and grids[row, y, x] == FLOOR:
            states[row, X], states[row, Y] = x, y
        elif action == FORWARD and grids[row, y, x] == GOAL:
            states[row, SOLVED] = 1
            rewards[row] = 1 - 0.9 * states[row, TIME] / HORIZON
        ended[row] = states[row, SOLVED] == 1 or states[row, TIME] >= HORIZON
        _observe(grids, states, row, images, headings)
    return rewards, ended


class BatchedMaze(BatchedEnv):
    """`walls` sets the random levels. `actions=3` leaves out the four that do nothing.

    `compact=True` gives the same view as one vector, with the last action in place of the heading.
    As in the benchmark, running out of time ends an episode for good: it is no truncation.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("grids", "states")
    observations: Any

    def __init__(self, n_envs: int, walls: int = 60, actions: int = 7, compact: bool = False) -> None:
        self.n_envs = n_envs
        self.task_space = level_space(walls)
        self.n_actions = check_integer("actions", actions, 3, 7)
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Dict(
            heading=spaces.Discrete(4), image=spaces.Box(0, 1, (VIEW, VIEW, 3), np.float32)
        )
        self._views: dict[str, np.ndarray] = {
            "heading": np.zeros(n_envs, np.int64),
            "image": np.zeros((n_envs, VIEW, VIEW, 3), np.float32),
        }
        self.observations = self._views
        self.compact, self._all_rows = check_flag("compact", compact), np.arange(n_envs)
        if compact:
            self.observation_space = spaces.Box(-0.5, 2, (2 * VIEW**2 + actions,), np.float32)
            self.observations = np.zeros((n_envs, 2 * VIEW**2 + actions), np.float32)
        self.grids = np.full((n_envs, SIDE + 2 * _MARGIN, SIDE + 2 * _MARGIN), WALL, np.int8)  # [row, y, x]
        self.states = np.zeros((n_envs, 5), np.int64)
        self.states[:, :HEADING] = _MARGIN

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        views = self._views if self.compact else self.observations  # which loading a state replaces
        return self.grids, self.states, views["image"], views["heading"]

    def seed(self, seed: int | None) -> None:
        """A level decides everything."""

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        fits = tasks.space.columns == self.task_space.columns
        if not (fits and _reset(*self._arrays(), rows, tasks.codes.astype(np.int8))):
            raise CurrlError(
                f"A maze's task is one 'level': {SIDE}×{SIDE} cells with one goal and one agent. Use the "
                "environment's task_space, and currl.envs.maze_levels.read_level for your own."
            )
        if self.compact:
            _encode(self._views["image"], self.observations, rows, np.full(len(rows), -1))

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions = np.asarray(actions, np.int64).ravel()
        if len(actions) != self.n_envs or actions.view(np.uint64).max() >= self.n_actions:
            raise CurrlError(
                f"The maze takes {self.n_envs} actions from 0 to {self.n_actions - 1}, not {actions}."
            )
        rewards, ended = _step(*self._arrays(), actions)
        if self.compact:
            _encode(self._views["image"], self.observations, self._all_rows, actions)
        return rewards, ended, np.zeros(self.n_envs, bool)

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"is_success": self.states[rows, SOLVED] == 1}

    def level(self, row: int) -> np.ndarray:
        """The row's level, with the agent where it is now."""
        grid, state = self.grids[row].copy(), self.states[row]
        grid[state[Y], state[X]] = AGENT + state[HEADING]
        return grid[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]

    def render(self, row: int) -> np.ndarray:
        picture = _COLOURS[self.level(row)].repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
        state = self.states[row]
        x, y = ((state[:HEADING] - _MARGIN + 0.5 + 0.3 * _MOVES[state[HEADING]]) * _CELL_PIXELS).astype(int)
        picture[y - 3 : y + 3, x - 3 : x + 3] = 255  # where it faces
        return picture


class Maze(SingleEnv):
    """`currl/Maze-v0`. Without a task it plays a random level."""

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 15}  # noqa: RUF012
    batch: BatchedMaze

    def __init__(
        self, walls: int = 60, actions: int = 7, render_mode: str | None = None, compact: bool = False
    ) -> None:
        super().__init__(BatchedMaze(1, walls, actions, compact), render_mode)

    def render(self) -> Any:
        return "\n".join(level_text(self.batch.level(0))) if self.render_mode == "ansi" else super().render()
