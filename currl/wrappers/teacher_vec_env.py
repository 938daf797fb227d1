"""What the two forms of a teacher's SB3 environment share."""

from abc import abstractmethod
from typing import Any

import gymnasium
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from currl.state import State
from currl.wrappers.feed import TaskFeed
from currl.wrappers.recipe import EnvRecipe


class TeacherVecEnv(VecEnv):
    """Made by `make_vec_env`.

    It is no `VecEnvWrapper`: SB3 pairs the wrappers of a training and an evaluation environment one by
    one, and an extra layer on the training side would break `EvalCallback` with `VecNormalize`.
    """

    def __init__(
        self,
        feed: TaskFeed,
        recipe: EnvRecipe,
        observation_space: gymnasium.Space,
        action_space: gymnasium.Space,
    ) -> None:
        self.feed = feed
        self.teacher = feed.teacher
        self.recipe = recipe
        #: True after loading a state without its running episodes: the next reset starts their tasks again.
        self.needs_reset = False
        super().__init__(len(feed.all_rows), observation_space, action_space)

    def _start_all(self) -> None:
        if not (self.needs_reset and self.feed.started):
            self.feed.advance(self.feed.all_rows)
        self.needs_reset = False
        self.feed.held.restart(self.feed.all_rows)

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: Any = None) -> list[bool]:
        # SB3 asks about Monitor to learn whether it can trust info["episode"], which is written here too.
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    @abstractmethod
    def state_dict(self) -> State:
        """The teacher, the tasks in flight and, where the environments can save them, their episodes."""

    @abstractmethod
    def load_state_dict(self, state: State) -> None: ...
