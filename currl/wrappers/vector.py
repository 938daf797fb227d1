"""A teacher for Gymnasium's vector environments, in all three automatic-reset modes."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from currl.batched import Info
from currl.errors import check_integer, unknown
from currl.state import State
from currl.teacher import Teacher
from currl.wrappers.apply import ApplySpec, EnvSource
from currl.wrappers.episodes import finish_episodes
from currl.wrappers.feed import TaskFeed
from currl.wrappers.receiver import EPISODE_KEY
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.scoring import ScoreSpec


def make_vector_env(
    env: EnvSource,
    teacher: Teacher,
    n_envs: int = 1,
    apply: ApplySpec = "options",
    score: ScoreSpec = None,
    env_kwargs: dict[str, Any] | None = None,
    vectorization_mode: str = "sync",
    **vector_kwargs: Any,
) -> "TeacherVectorEnv":
    """A Gymnasium `VectorEnv` that asks and tells by itself.

    `vector_kwargs`, such as `autoreset_mode`, go to `SyncVectorEnv` or `AsyncVectorEnv`.
    """
    classes = {"sync": SyncVectorEnv, "async": AsyncVectorEnv}
    if vectorization_mode not in classes:
        raise unknown("vectorization mode", vectorization_mode, classes)
    feed = TaskFeed(teacher, check_integer("n_envs", n_envs, 1), score)
    recipe = EnvRecipe(env, apply, score, env_kwargs or {})
    recipe.check(teacher)
    envs = classes[vectorization_mode]([recipe.receiver_factory(teacher)] * n_envs, **vector_kwargs)
    return TeacherVectorEnv(envs, feed, recipe)


class TeacherVectorEnv(VectorWrapper):
    """Made by `make_vector_env`.

    Where episodes end, `infos["task"]` holds the dicts that were played, and `infos["_task"]` is its mask.
    In same-step mode both are in `infos["final_info"]`.
    """

    def __init__(self, envs: VectorEnv, feed: TaskFeed, recipe: EnvRecipe) -> None:
        super().__init__(envs)
        self.feed = feed
        self.recipe = recipe
        self._mode = envs.metadata["autoreset_mode"]
        self._task_is_waiting = np.zeros(self.num_envs, bool)  # moved on to a task, but not yet reset

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        chosen = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)), bool)
        abandoned = np.flatnonzero(chosen & ~self._task_is_waiting)
        if len(abandoned):
            self.feed.advance(abandoned if self.feed.started else self.feed.all_rows)
        self._task_is_waiting[chosen] = False
        self.feed.held.restart(chosen)
        self._send(self.feed.playing.table)
        result = self.env.reset(seed=seed, options=options and dict(options))  # the mask is popped from it
        if self._mode is AutoresetMode.SAME_STEP:
            self._send(self.feed.queued.table)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        self.feed.before_step()
        result = self.env.step(actions)
        same_step = self._mode is AutoresetMode.SAME_STEP
        self._task_is_waiting[:] = False
        infos = result[4].get("final_info", {}) if same_step else result[4]
        if EPISODE_KEY in infos:
            ended = infos["_task"] = infos.pop(f"_{EPISODE_KEY}")
            rows = np.flatnonzero(ended).tolist()
            infos["task"] = np.full(self.num_envs, None)
            infos["task"][rows] = finish_episodes(self.feed, rows, infos.pop(EPISODE_KEY)[rows])
            self.feed.held.restart(rows, delay=int(self._mode is AutoresetMode.NEXT_STEP))
            self._task_is_waiting[rows] = not same_step
            self._send((self.feed.queued if same_step else self.feed.playing).table)
        return result

    def _send(self, table: np.ndarray) -> None:
        self.env.unwrapped.set_attr("next_task", list(table.copy()))  # type: ignore[attr-defined]

    def state_dict(self) -> State:
        return {"feed": self.feed.state_dict()}

    def load_state_dict(self, state: State) -> None:
        """The next reset starts the unfinished tasks again."""
        self.feed.load_state_dict(state["feed"])
        self._task_is_waiting[:] = self.feed.started
