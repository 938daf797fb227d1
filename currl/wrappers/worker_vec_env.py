"""A teacher around an SB3 vector environment of `TaskReceiver`s."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from currl.errors import CurrlError
from currl.state import State
from currl.wrappers.episodes import finish_episodes
from currl.wrappers.feed import TaskFeed
from currl.wrappers.receiver import EPISODE_KEY
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.teacher_vec_env import TeacherVecEnv


class WorkerVecEnv(TeacherVecEnv):
    """SB3 resets an environment inside the step that ends it, so each holds its next task in advance.

    That costs one message an episode, to that environment alone.
    """

    def __init__(self, venv: VecEnv, feed: TaskFeed, recipe: EnvRecipe) -> None:
        self.venv = venv
        self._local: Any = venv.envs if isinstance(venv, DummyVecEnv) else None
        self._first_seed: int | None = None
        super().__init__(feed, recipe, venv.observation_space, venv.action_space)

    def reset(self) -> Any:
        self._start_all()
        self._send(range(self.num_envs), self.feed.playing.table)
        observations = self._guarded(self.venv.reset)
        self._send(range(self.num_envs), self.feed.queued.table)
        self.reset_infos = self.venv.reset_infos
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self.feed.before_step()
        if self._local:
            self.venv.step_async(actions)
        else:
            self._guarded(self.venv.step_async, actions)

    def step_wait(self) -> Any:
        result = self.venv.step_wait() if self._local else self._guarded(self._wait_for_workers)
        infos = result[3]
        if rows := result[2].nonzero()[0].tolist():
            played = finish_episodes(self.feed, rows, [infos[row].pop(EPISODE_KEY) for row in rows])
            for row, task in zip(rows, played, strict=True):
                infos[row]["task"] = task
            self.feed.held.restart(rows)
            self._send(rows, self.feed.queued.table)
            self.reset_infos = self.venv.reset_infos
        return result

    def _send(self, rows: Sequence[int], table: np.ndarray) -> None:
        for row in rows:
            if self._local:
                self._local[row].receive(table[row].copy())
            else:
                self.env_method("receive", table[row], indices=row)

    def _wait_for_workers(self) -> Any:
        # Forked workers hold each other's pipes open, so a read from a dead one would never return.
        if isinstance(self.venv, SubprocVecEnv):
            for remote, process in zip(self.venv.remotes, self.venv.processes, strict=True):
                while not remote.poll(1):
                    if not process.is_alive():
                        raise EOFError
        return self.venv.step_wait()

    def _guarded(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except (EOFError, ConnectionError):
            if not isinstance(self.venv, SubprocVecEnv):
                raise
            self._stop_workers(self.venv)
            raise CurrlError(
                "A worker process died; if it raised an error, that is printed above. "
                "Leave out vec_env_cls to run the environment in this process and debug it."
            ) from None

    @staticmethod
    def _stop_workers(venv: SubprocVecEnv) -> None:
        for process, remote in zip(venv.processes, venv.remotes, strict=True):
            process.terminate()
            process.join()
            remote.close()
        venv.closed = True

    def close(self) -> None:
        if isinstance(self.venv, SubprocVecEnv) and not all(each.is_alive() for each in self.venv.processes):
            self._stop_workers(self.venv)
        self.venv.close()

    def state_dict(self) -> State:
        episodes = self.env_method("episode_state")
        return {"feed": self.feed.state_dict(), "episodes": episodes, "seed": self._first_seed}

    def load_state_dict(self, state: State) -> None:
        self.feed.load_state_dict(state["feed"])
        self._first_seed = state["seed"]
        exact = all(episode is not None for episode in state["episodes"])
        self.needs_reset = self.feed.started and not exact
        if exact:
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
        return self._guarded(self.venv.get_attr, attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self.env_method("set_wrapper_attr", attr_name, value, indices=indices)  # through to the simulator

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        return self._guarded(self.venv.env_method, method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: Any = None) -> list[bool]:
        own = super().env_is_wrapped(wrapper_class, indices)
        return own if any(own) else self.venv.env_is_wrapped(wrapper_class, indices)
