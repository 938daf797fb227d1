"""MiniGrid's DoorKey from 5×5 up to 8×8, seen through its usual 7×7 partial view.

Needs `pip install 'currl[minigrid]'`.
"""

from typing import ClassVar

import gymnasium
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX
from minigrid.core.world_object import Door, Key
from minigrid.envs import DoorKeyEnv

import currl

# The (object, state) pairs that a cell of the view can show. A door is open, closed or locked.
KINDS = [("empty", 0), ("wall", 0), ("key", 0), ("goal", 0), ("door", 0), ("door", 1), ("door", 2)]
OBJECTS, STATES = np.array([(OBJECT_TO_IDX[name], state) for name, state in KINDS], np.uint8).T


class DoorKey(DoorKeyEnv):
    """The view's picture, one-hot. An unseen cell is all zeros, and each kind has only one colour."""

    def __init__(self, size: int = 8, **options) -> None:
        super().__init__(size, **options)
        self.observation_space = gymnasium.spaces.MultiBinary(self.agent_view_size**2 * len(KINDS))

    def step(self, action):
        return super().step(int(action))  # comparing a NumPy integer with MiniGrid's enums is very slow

    def gen_obs(self) -> np.ndarray:
        cells = super().gen_obs()["image"].reshape(-1, 3, 1)
        return ((cells[:, 0] == OBJECTS) & (cells[:, 2] == STATES)).ravel().view(np.int8)


class CachedDoorKey(DoorKey):
    """Drawing the view is most of MiniGrid's step, so each of the world's states is drawn only once."""

    views: ClassVar[dict[tuple, np.ndarray]] = {}
    MAX_VIEWS = 200_000

    def _gen_grid(self, width: int, height: int) -> None:
        super()._gen_grid(width, height)
        self.door, self.key = (next(c for c in self.grid.grid if type(c) is kind) for kind in (Door, Key))
        self.layout = (self.agent_view_size, self.see_through_walls, width, *self.door.cur_pos)

    def gen_obs(self) -> np.ndarray:
        door, key = self.door, self.key.cur_pos  # a key that is carried is at (-1, -1)
        state = (self.layout, door.is_open, door.is_locked, key[0], key[1], *self.agent_pos, self.agent_dir)
        if (view := self.views.get(state)) is None:
            if len(self.views) >= self.MAX_VIEWS:
                self.views.clear()
            view = self.views[state] = super().gen_obs()
        return view.copy()


problem = currl.Problem(
    CachedDoorKey,
    space=currl.TaskSpace(size=currl.Int(5, 8)),
    apply="kwargs",
    target={"size": 8},
    score=lambda info: info["episode"]["r"] > 0,
    threshold=0.9,
    steps=500_000,
    teacher="staged",
    learner_options={"normalize": "none"},
)

if __name__ == "__main__":
    print(currl.train(problem, until=problem.threshold, progress=True))
