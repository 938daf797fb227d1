"""A teacher around an SB3 vector environment of `TaskReceiver`s."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from currl.state import State
from currl.wrappers.episodes import finish_episodes
from currl.wrappers.feed import TaskFeed
from currl.wrappers.receiver import EPISODE_KEY
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.teacher_vec_env import TeacherVecEnv
from currl.wrappers.workers import Courier, Workers, local_courier


class WorkerVecEnv(TeacherVecEnv):
    """SB3 resets an environment inside the step that ends it, so each holds its next task in advance.

    That costs one message an episode, to that environment alone. `info["episode"]` is written as SB3's
    Monitor writes it, but no list of past episodes is kept.
    """

    def __init__(self, venv: VecEnv, feed: TaskFeed, recipe: EnvRecipe) -> None:
        self.venv = venv
        self._first_seed: int | None = None
        self._born = time.monotonic()
        self._send: Courier = self._send_by_env_method
        self._close = venv.close
        if isinstance(venv, DummyVecEnv):
            self.envs = venv.envs
            self._send = local_courier(venv.envs)
        elif isinstance(venv, SubprocVecEnv):
            workers = Workers(venv, "remotes", "env_method")
            self._send, self._close = workers.deliver, workers.close
        super().__init__(feed, recipe, venv.observation_space, venv.action_space)

    def reset(self) -> Any:
        self._start_all()
        self._send(range(self.num_envs), self.feed.playing.table)
        observations = self.venv.reset()
        self._send(range(self.num_envs), self.feed.queued.table)
        self.reset_infos = self.venv.reset_infos
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self.feed.before_step()
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        try:
            result = self.venv.step_wait()
        except Exception:
            self.feed.lose_track()
            raise
        if rows := result[2].nonzero()[0].tolist():
            self._end_episodes(rows, result[3])
        return result

    def _end_episodes(self, rows: list[int], infos: Any) -> None:
        episodes = [infos[row].pop(EPISODE_KEY) for row in rows]
        played = finish_episodes(self.feed, rows, episodes)
        for row, task, episode in zip(rows, played, episodes, strict=True):
            info = infos[row]
            info["task"] = task
            if "episode" not in info:
                elapsed = time.monotonic() - self._born
                info["episode"] = {"r": episode.raw_return, "l": episode.length, "t": elapsed}
        self.feed.held.restart(rows)
        self._send(rows, self.feed.queued.table)
        self.reset_infos = self.venv.reset_infos

    def _send_by_env_method(self, rows: Iterable[int], table: np.ndarray) -> None:
        for row in rows:
            self.env_method("receive", table[row].copy(), indices=row)

    def close(self) -> None:
        self._close()

    def state_dict(self) -> State:
        episodes = self.env_method("episode_state")
        return {"feed": self.feed.state_dict(), "episodes": episodes, "seed": self._first_seed}

    def load_state_dict(self, state: State) -> None:
        self.feed.load_state_dict(state["feed"])
        self._first_seed = state["seed"]
        exact = all(episode is not None for episode in state["episodes"])
        self.needs_reset = self.feed.started and not exact
        if exact:
            self.venv._reset_seeds()  # or a later reset would bring the run's first episodes round again
            for row, episode in enumerate(state["episodes"]):
                self.env_method("load_episode_state", episode, indices=row)
        elif self.needs_reset and self._first_seed is not None:
            # New seeds, or the run's first episodes would come round again.
            self.venv.seed(
                int(np.random.default_rng([self._first_seed, self.teacher.issued]).integers(2**31))
            )

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        seeds = self.venv.seed(seed)
        self._first_seed = seeds[0]
        return seeds

    def set_options(self, options: Any = None) -> None:
        self.venv.set_options(options)

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.venv.get_images()

    def has_attr(self, attr_name: str) -> bool:
        return self.venv.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return self.venv.get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self.env_method("set_wrapper_attr", attr_name, value, indices=indices)  # through to the simulator

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        return self.venv.env_method(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: Any = None) -> list[bool]:
        own = super().env_is_wrapped(wrapper_class, indices)
        return own if any(own) else self.venv.env_is_wrapped(wrapper_class, indices)
