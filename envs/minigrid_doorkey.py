"""MiniGrid's DoorKey from 5×5 up to 8×8, seen through its usual 7×7 partial view.

Needs `pip install 'currl[minigrid]'`.
"""

import gymnasium
import numba
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX
from minigrid.core.world_object import Door, Key
from minigrid.envs import DoorKeyEnv

import currl

# The (object, state) pairs that a cell of the view can show. A door is open, closed or locked.
KINDS = (("empty", 0), ("wall", 0), ("key", 0), ("goal", 0), ("door", 0), ("door", 1), ("door", 2))
OBJECTS, STATES = np.array([(OBJECT_TO_IDX[name], state) for name, state in KINDS], np.uint8).T
EMPTY, WALL, KEY, GOAL, OPEN, CLOSED, LOCKED = range(len(KINDS))
FIXED = {"wall": WALL, "goal": GOAL}
VIEW = 7


class DoorKey(DoorKeyEnv):
    """The view's picture, one-hot. An unseen cell is all zeros, and each kind has only one colour."""

    def __init__(self, size: int = 8, render_mode: str | None = None) -> None:
        super().__init__(size, agent_view_size=VIEW, render_mode=render_mode)
        self.observation_space = gymnasium.spaces.MultiBinary(VIEW * VIEW * len(KINDS))

    def step(self, action):
        return super().step(int(action))  # comparing a NumPy integer with MiniGrid's enums is very slow

    def gen_obs(self) -> np.ndarray:
        cells = super().gen_obs()["image"].reshape(-1, 3, 1)
        return ((cells[:, 0] == OBJECTS) & (cells[:, 2] == STATES)).ravel().view(np.int8)


class FastDoorKey(DoorKey):
    """The same observations. Drawing the view is most of MiniGrid's step, so only that is compiled."""

    def _gen_grid(self, width: int, height: int) -> None:
        super()._gen_grid(width, height)
        self.door, self.key = (next(c for c in self.grid.grid if type(c) is kind) for kind in (Door, Key))
        kinds = [EMPTY if cell is None else FIXED.get(cell.type, EMPTY) for cell in self.grid.grid]
        self.cells = np.array(kinds, np.int8).reshape(height, width)

    def gen_obs(self) -> np.ndarray:
        (x, y), (key_x, key_y), (door_x, door_y) = self.agent_pos, self.key.cur_pos, self.door.cur_pos
        self.cells[door_y, door_x] = OPEN if self.door.is_open else LOCKED if self.door.is_locked else CLOSED
        view = np.zeros(VIEW * VIEW * len(KINDS), np.int8)
        draw_view(view, self.cells, int(x), int(y), int(self.agent_dir), int(key_x), int(key_y))
        return view


@numba.njit
def draw_view(view, cells, x, y, direction, key_x, key_y):
    """Light starts at the agent, and passes from each clear cell to its sides and to the three ahead."""
    dx, dy = (1, 0, -1, 0)[direction], (0, 1, 0, -1)[direction]
    lit = 1 << VIEW // 2  # one bit a column of the view
    for ahead in range(VIEW):
        clear = kinds = 0  # `kinds` has three bits a column
        for column in range(VIEW):
            side = column - VIEW // 2
            i, j = x + ahead * dx - side * dy, y + ahead * dy + side * dx
            kind = WALL
            if 0 <= i < cells.shape[1] and 0 <= j < cells.shape[0]:
                kind = KEY if i == key_x and j == key_y else cells[j, i]
            if ahead == side == 0:  # the agent's own cell shows what it carries
                kind = KEY if key_x < 0 else EMPTY
            kinds |= kind << 3 * column
            clear |= (kind != WALL and kind < CLOSED) << column
        for _ in range(VIEW):
            lit |= (lit & clear) << 1 | (lit & clear) >> 1
        for column in range(VIEW):
            view[(column * VIEW + VIEW - 1 - ahead) * len(KINDS) + (kinds >> 3 * column & 7)] = (
                lit >> column & 1
            )
        lit &= clear
        lit |= lit << 1 | lit >> 1


problem = currl.Problem(
    FastDoorKey,
    space=currl.TaskSpace(size=currl.Int(5, 8)),
    apply="kwargs",
    target={"size": 8},
    score=lambda info: info["episode"]["r"] > 0,
    threshold=0.9,
    steps=500_000,
    teacher="staged",
    teacher_options={"staged": {"promote_score": 0.9, "window_episodes": 30}},
    learner_options={
        "shared_layers": [64, 64],
        "normalize": "none",
        "n_steps": 128,
        "batch_size": 1024,
        "n_epochs": 4,
        "learning_rate": 4e-3,
        "gamma": 0.95,
        "ent_coef": 0.003,
    },
)

if __name__ == "__main__":
    print(currl.train(problem, until=problem.threshold, progress=True))
