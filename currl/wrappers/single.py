"""A teacher for one Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from currl.batched import Info
from currl.errors import CurrlError
from currl.state import State
from currl.teacher import Teacher
from currl.wrappers.apply import ApplySpec, EnvSource
from currl.wrappers.episodes import finish_episodes
from currl.wrappers.feed import plain_feed
from currl.wrappers.probe import probe
from currl.wrappers.receiver import EPISODE_KEY
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.scoring import ScoreSpec


class TeacherEnv(gymnasium.Wrapper):
    """Plays one of the teacher's tasks in each episode and tells the score. The last info holds "task".

    `env` is an environment, an id or a factory. A reset in mid-episode abandons that episode unscored.
    """

    def __init__(
        self,
        env: gymnasium.Env | EnvSource,
        teacher: Teacher,
        apply: ApplySpec = "options",
        score: ScoreSpec = None,
        env_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.feed = plain_feed(teacher, 1, score)
        self.teacher = teacher
        self.recipe: EnvRecipe | None = None
        if isinstance(env, gymnasium.Env):
            if apply == "kwargs" or env_kwargs:
                raise CurrlError("Constructor arguments need an id or a factory, not a built environment.")
            self.receiver = EnvRecipe(lambda: env, apply).receiver_factory(teacher)()
            probe(self.receiver, teacher, score)
            # The probe seeded the simulator; without this, unseeded runs would all be alike.
            self.receiver.reset(seed=int(np.random.default_rng().integers(2**31)))
        else:
            self.recipe = EnvRecipe(env, apply, score, env_kwargs or {})
            self.recipe.check(teacher)
            self.receiver = self.recipe.receiver_factory(teacher)()
        super().__init__(self.receiver)
        self._task_is_waiting = False

    def __getstate__(self) -> State:
        raise CurrlError(
            "A TeacherEnv cannot be copied, since each copy would have its own teacher. "
            "For several environments use currl.make_vec_env or currl.make_vector_env."
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        if not (self._task_is_waiting and self.feed.started):
            self.feed.advance([0])
        self._task_is_waiting = False
        self.feed.held.restart([0])
        self.receiver.receive(self.feed.playing.table[0].copy())
        return self.receiver.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        if self._task_is_waiting:
            raise CurrlError("The episode is over. Call reset() before step().")
        self.feed.before_step()
        result = self.receiver.step(action)
        if result[2] or result[3]:
            (result[4]["task"],) = finish_episodes(self.feed, [0], [result[4].pop(EPISODE_KEY)])
            self._task_is_waiting = True
        return result

    def state_dict(self) -> State:
        return {"feed": self.feed.state_dict()}

    def load_state_dict(self, state: State) -> None:
        """The next reset starts the unfinished task again."""
        self.feed.load_state_dict(state["feed"])
        self._task_is_waiting = True
