"""The environment's side of every wrapper. It may live in a worker process."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeReward, TimeLimit

from currl.batched import Info
from currl.errors import CurrlError
from currl.state import State
from currl.tasks import TaskSpace
from currl.tasks.batch import FIRST_CODE
from currl.wrappers.apply import ApplySpec, applier_class, layers

EPISODE_KEY = "currl_episode"
_MUTABLE = frozenset({dict, list, set, np.ndarray})


@dataclass(slots=True)
class Episode:
    """A finished episode, on its way to the teacher. Vector environments pass it on untouched."""

    info: Info
    raw_return: float
    length: int
    trajectory: list[Any] | None

    def __deepcopy__(self, memo: dict) -> "Episode":
        return self

    def last_info(self, task: dict[str, Any]) -> Info:
        """`info`, completed in place to what a score function sees."""
        self.info["task"], self.info["episode"] = task, {"r": self.raw_return, "l": self.length}
        return self.info


def detached(value: Any) -> Any:
    """A copy of nested dicts, lists and arrays, which an environment may go on to change in place."""
    if isinstance(value, dict):
        return {key: detached(each) if type(each) in _MUTABLE else each for key, each in value.items()}
    if isinstance(value, list):
        return [detached(each) if type(each) in _MUTABLE else each for each in value]
    return value.copy()


class _RawReturn(gymnasium.Wrapper):
    """Sums an episode's rewards beneath the wrappers that rescale them."""

    total = 0.0

    def reset(self, **kwargs: Any) -> Any:
        self.total = 0.0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.total += float(result[1])
        return result


class TaskReceiver(gymnasium.Wrapper):
    """Plays `next_task` (a row of a `Tasks.table`) at each reset. An episode's last info reports it."""

    def __init__(
        self,
        build: Callable[..., gymnasium.Env],
        space: TaskSpace,
        apply: ApplySpec = "options",
        record_trajectories: bool = False,
    ) -> None:
        self.applier = applier_class(apply)(lambda **task: _tapped(build(**task)), space)
        super().__init__(self.applier.env)
        self.space = space
        self.spaces_as_built = (self.env.observation_space, self.env.action_space)
        self.next_task: np.ndarray | None = None
        self._task: np.ndarray | None = None
        self._tap = _find_tap(self.env)
        self._return = 0.0
        self._length = 0
        self._trajectory: list[Any] | None = [] if record_trajectories else None

    def receive(self, task: np.ndarray) -> None:
        self.next_task = task

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        if self.next_task is None:
            raise CurrlError("This environment has no task yet. Reset the teacher's wrapper, not this one.")
        self._task = row = self.next_task
        result = self.applier.reset(self.space.plain(row.tolist()), row[FIRST_CODE:].tobytes(), seed, options)
        if self.env is not self.applier.env:
            self.env, self._cached_spec = self.applier.env, None
            self._tap = _find_tap(self.env)
        self._return, self._length = 0.0, 0
        if self._trajectory is not None:
            self._trajectory = [copy.deepcopy(result[0])]
        return result

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        result = self.env.step(action)
        self._return += float(result[1])
        self._length += 1
        if self._trajectory is not None:
            self._trajectory.append(copy.deepcopy(result[0]))
        if not (result[2] or result[3]):
            return result
        raw_return = self._return if self._tap is None else self._tap.total
        info = detached(result[4])  # the reset comes before the score is read
        episode = Episode(info, raw_return, self._length, self._trajectory)
        return *result[:4], {**info, EPISODE_KEY: episode}

    def close(self) -> None:
        self.applier.close()

    def episode_state(self) -> State | None:
        """The running episode, if the simulator has `state_dict` and `load_state_dict`."""
        if self._task is None or not hasattr(self.env.unwrapped, "state_dict"):
            return None
        return {
            "progress": detached([self._task, self.next_task, self._return, self._length, self._trajectory]),
            "generator": self.env.unwrapped.np_random.bit_generator.state,
            "layers": [_layer_state(layer) for layer in layers(self.env)],
        }

    def load_episode_state(self, state: State) -> None:
        self.next_task = state["progress"][0]
        self.reset()
        self._task, self.next_task, self._return, self._length, self._trajectory = detached(state["progress"])
        self.env.unwrapped.np_random.bit_generator.state = state["generator"]
        for layer, saved in zip(layers(self.env), state["layers"], strict=True):
            if hasattr(layer, "load_state_dict"):
                layer.load_state_dict(saved)
            else:
                vars(layer).update(saved)


def _layer_state(layer: Any) -> State:
    if isinstance(layer, TimeLimit):
        return {"_elapsed_steps": layer._elapsed_steps}
    if isinstance(layer, _RawReturn):
        return {"total": layer.total}
    return layer.state_dict() if hasattr(layer, "state_dict") else {}


def _tapped(env: gymnasium.Env) -> gymnasium.Env:
    rescaling = [each for each in layers(env) if isinstance(each, gymnasium.RewardWrapper | NormalizeReward)]
    if rescaling and _find_tap(env) is None:
        rescaling[-1].env = _RawReturn(rescaling[-1].env)
    return env


def _find_tap(env: gymnasium.Env) -> _RawReturn | None:
    return next((layer for layer in layers(env) if isinstance(layer, _RawReturn)), None)
