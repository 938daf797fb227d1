"""The default way to step outside environments in this process."""

import copy
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from currl.batched import copy_observations
from currl.wrappers.receiver import detached


class SerialVecEnv(DummyVecEnv):
    """`DummyVecEnv` without its `deepcopy` of every info, which costs as much as a light simulator."""

    def step_wait(self) -> Any:
        actions = self.actions
        buffers = self.buf_obs.get(None, self.buf_obs)  # type: ignore[call-overload]
        is_array = isinstance(buffers, np.ndarray)  # or else a dict of arrays
        rewards, dones, infos = np.empty(self.num_envs, np.float32), np.zeros(self.num_envs, bool), []
        for row, env in enumerate(self.envs):
            observation, rewards[row], terminated, truncated, info = env.step(actions[row])
            info = detached(info) if info else {}
            info["TimeLimit.truncated"] = truncated and not terminated
            if terminated or truncated:
                dones[row] = True
                info["terminal_observation"] = (copy.copy if is_array else copy.deepcopy)(observation)
                observation, self.reset_infos[row] = env.reset()
            if is_array:
                buffers[row] = observation
            else:
                self._save_obs(row, observation)
            infos.append(info)
        is_tuple = not is_array and 0 in buffers
        return self._obs_from_buf() if is_tuple else copy_observations(buffers), rewards, dones, infos
