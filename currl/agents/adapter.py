"""A Gymnasium `VectorEnv` as an SB3 `VecEnv`."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from currl.batched import Endings, Info, LazyInfos, copy_observations, select_rows, stack_observations
from currl.errors import CurrlError
from currl.state import Stateful


def vector_adapter(env: VectorEnv) -> VectorAdapter:
    """Wrap a Gymnasium vector environment, in any autoreset mode, for `currl.agents.PPO`."""
    return VectorAdapter(env)


class VectorAdapter(VecEnv, Stateful):
    """Under next-step autoreset, `reset_only` lists the rows that the last step reset and did not play.

    Only currl's PPO knows to skip those. The state is the adapter's own, without the wrapped environment's.
    """

    state_fields = ("_clock", "_first_steps", "_returns", "_ended")

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(env, VectorEnv):
            raise CurrlError(f"vector_adapter takes a Gymnasium VectorEnv, not a {type(env).__name__}.")
        self.vector_env = env
        self.feed = getattr(self._layer_with("feed"), "feed", None)
        # Gymnasium's vector environments write their mode into metadata that others of their class share.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._next_step = self._mode is AutoresetMode.NEXT_STEP
        self._forget_episodes(env.num_envs)
        self._start_time = time.time()
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        observations, info = self.vector_env.reset(seed=self._seeds[0], options=self._options[0] or None)
        self.reset_infos = _split(info, self.num_envs)
        self._reset_seeds()
        self._reset_options()
        self._forget_episodes(self.num_envs)
        return copy_observations(observations)

    def _forget_episodes(self, n: int) -> None:
        self._clock = 0
        self._first_steps, self._returns = np.zeros(n, np.int64), np.zeros(n)
        self.reset_only = self._ended = np.zeros(0, np.int64)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, info = self.vector_env.step(self._actions)
        observations, dones = copy_observations(observations), np.logical_or(terminated, truncated)
        self._returns += rewards
        self._clock += 1
        rows, endings = dones.nonzero()[0], None
        if self._next_step:
            self.reset_only, self._ended = self._ended, rows
            if len(self.reset_only):
                self._returns[self.reset_only], self._first_steps[self.reset_only] = 0, self._clock
        if len(rows):
            endings = self._end(rows, observations, np.logical_not(terminated.take(rows)), info)
            if self._mode is AutoresetMode.DISABLED:
                observations = copy_observations(
                    self.vector_env.reset(options={"reset_mask": dones.copy()})[0]
                )
        infos = LazyInfos(self.num_envs, endings, partial(self._build_infos, info, endings))
        return observations, rewards.astype(np.float32), dones, infos

    def _end(self, rows: np.ndarray, observations: Any, timed_out: np.ndarray, info: Info) -> Endings:
        if self._mode is AutoresetMode.SAME_STEP:
            last = stack_observations([info["final_obs"][row] for row in rows])
            info = info.get("final_info", {})
        else:
            last = select_rows(observations, rows)
        successes = np.asarray(info["is_success"])[rows] if "is_success" in info else None
        returns, lengths = self._returns.take(rows), self._clock - self._first_steps.take(rows)
        if "_episode" in info and info["_episode"][rows].all():
            # A monitor beneath has seen the rewards before any wrapper scaled them.
            returns, lengths = info["episode"]["r"][rows], info["episode"]["l"][rows]
        if not self._next_step:
            self._returns[rows], self._first_steps[rows] = 0, self._clock
        return Endings(rows, last, timed_out, returns, lengths, successes)

    def _build_infos(self, info: Info, endings: Endings | None) -> list[Info]:
        infos = _split(info, self.num_envs)
        for each in infos:
            each["TimeLimit.truncated"] = False
        if endings is None:
            return infos
        seconds = time.time() - self._start_time
        for index, row in enumerate(endings.rows.tolist()):
            if self._mode is AutoresetMode.SAME_STEP:
                infos[row] = infos[row].get("final_info", {})
            infos[row] |= {
                "TimeLimit.truncated": bool(endings.timed_out[index]),
                "terminal_observation": select_rows(endings.observations, index),
                "episode": {
                    "r": float(endings.returns[index]),
                    "l": int(endings.lengths[index]),
                    "t": seconds,
                },
            }
        return infos

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Any:
        return self.vector_env.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        base: Any = self.vector_env.unwrapped
        if hasattr(base, "get_attr"):
            values = base.get_attr(attr_name)
        else:
            values = [getattr(self._layer_with(attr_name), attr_name)] * self.num_envs
        return [values[row] for row in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_all(indices)
        base: Any = self.vector_env.unwrapped
        if hasattr(base, "set_attr"):
            base.set_attr(attr_name, [value] * self.num_envs)
        else:
            setattr(self._layer_with(attr_name), attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        self._require_all(indices)
        base: Any = self.vector_env.unwrapped
        if hasattr(base, "call"):
            return list(base.call(method_name, *args, **kwargs))
        return [getattr(self._layer_with(method_name), method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _require_all(self, indices: VecEnvIndices) -> None:
        if list(self._get_indices(indices)) != list(range(self.num_envs)):
            raise CurrlError(
                "A Gymnasium VectorEnv reaches all its environments at once. Leave out `indices`."
            )

    def _layer_with(self, name: str) -> Any:
        """The outermost wrapper that has this attribute, or else the innermost environment."""
        layer: Any = self.vector_env
        while not hasattr(layer, name) and hasattr(layer, "env"):
            layer = layer.env
        return layer


def _split(info: Info, n: int) -> list[Info]:
    """Gymnasium's dict of arrays, with its `_key` masks, as one dict an environment."""
    infos: list[Info] = [{} for _ in range(n)]
    for key, values in info.items():
        if key.startswith("_") and key[1:] in info:
            continue
        if isinstance(values, dict):
            values = _split(values, n)
        elif not isinstance(values, list | tuple) and np.ndim(values) == 0:
            values = [values] * n
        for row in np.flatnonzero(info[f"_{key}"]) if f"_{key}" in info else range(n):
            infos[row][key] = values[row]
    return infos
