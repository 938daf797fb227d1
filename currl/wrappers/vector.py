"""A teacher for Gymnasium's vector environments, in all three automatic-reset modes."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

from currl.batched import Info
from currl.errors import CurrlError, check_integer, unknown
from currl.state import State
from currl.teacher import Teacher
from currl.wrappers.apply import ApplySpec, EnvSource
from currl.wrappers.episodes import finish_episodes
from currl.wrappers.feed import TaskFeed, plain_feed
from currl.wrappers.receiver import EPISODE_KEY
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.scoring import ScoreSpec
from currl.wrappers.workers import Workers, local_courier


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
    feed = plain_feed(teacher, check_integer("n_envs", n_envs, 1), score)
    recipe = EnvRecipe(env, apply, score, env_kwargs or {})
    recipe.check(teacher)
    envs = classes[vectorization_mode]([recipe.receiver_factory(teacher)] * n_envs, **vector_kwargs)
    return TeacherVectorEnv(envs, feed, recipe)


class TeacherVectorEnv(VectorWrapper):
    """Made by `make_vector_env`.

    Where episodes end, `infos["task"]` holds the dicts that were played, and `infos["_task"]` is its mask.
    In same-step mode both are in `infos["final_info"]`.
    """

    def __init__(self, envs: SyncVectorEnv | AsyncVectorEnv, feed: TaskFeed, recipe: EnvRecipe) -> None:
        super().__init__(envs)
        self.feed = feed
        self.teacher = feed.teacher
        self.recipe = recipe
        # Not from the metadata, which some versions of Gymnasium share among environments of one class.
        self._mode = AutoresetMode(envs.autoreset_mode)
        self._task_is_waiting = np.zeros(self.num_envs, bool)  # moved on to a task, but not yet reset
        if isinstance(envs, SyncVectorEnv):
            self._send, self._close = local_courier(envs.envs), envs.close
        else:
            workers = Workers(envs, "parent_pipes", "_call")  # `set_attr` would write to every worker
            self._send, self._close = workers.deliver, workers.close

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        is_mask = isinstance(chosen, np.ndarray) and chosen.dtype == bool and chosen.shape == (self.num_envs,)
        if not is_mask or not chosen.any():
            raise CurrlError(f"reset_mask must be an array of {self.num_envs} booleans, not all false.")
        if not self.feed.started:
            if not chosen.all():
                raise CurrlError("Reset all the environments before using a reset_mask.")
            self._task_is_waiting[:] = False
        abandoned = np.flatnonzero(chosen & ~self._task_is_waiting)
        if len(abandoned):
            self.feed.advance(abandoned)
        rows = np.flatnonzero(chosen).tolist()
        self._task_is_waiting[rows] = False
        self.feed.held.restart(rows)
        self._send(rows, self.feed.playing.table)
        result = self.env.reset(seed=seed, options=options and dict(options))  # the mask is popped from it
        if self._mode is AutoresetMode.SAME_STEP:
            self._send(rows, self.feed.queued.table)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        self.feed.before_step()
        if self._mode is AutoresetMode.DISABLED and self._task_is_waiting.any():
            raise CurrlError("An episode is over. Call reset(options={'reset_mask': ...}) before step().")
        try:
            result = self.env.step(actions)
        except Exception:
            self.feed.lose_track()
            raise
        same_step = self._mode is AutoresetMode.SAME_STEP
        self._task_is_waiting.fill(False)
        infos = result[4].get("final_info", {}) if same_step else result[4]
        if EPISODE_KEY in infos:
            infos["_task"] = ended = infos.pop(f"_{EPISODE_KEY}")
            infos["task"] = slots = infos.pop(EPISODE_KEY)  # an object array; tasks replace its episodes
            rows = ended.nonzero()[0].tolist()
            played = finish_episodes(self.feed, rows, [slots[row] for row in rows])
            for row, task in zip(rows, played, strict=True):
                slots[row], self._task_is_waiting[row] = task, not same_step
            self.feed.held.restart(rows, delay=int(self._mode is AutoresetMode.NEXT_STEP))
            self._send(rows, (self.feed.queued if same_step else self.feed.playing).table)
        return result

    def close(self, **kwargs: Any) -> None:
        self._close(**kwargs)

    def state_dict(self) -> State:
        return {"feed": self.feed.state_dict()}

    def load_state_dict(self, state: State) -> None:
        """The next reset starts the unfinished tasks again."""
        self.feed.load_state_dict(state["feed"])
        self._task_is_waiting[:] = True
