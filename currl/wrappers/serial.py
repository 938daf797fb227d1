"""The default way to step outside environments in this process."""

import copy
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from currl.batched import copy_observations


class SerialVecEnv(DummyVecEnv):
    """`DummyVecEnv` with shallow copies of the infos. Its deep copies cost as much as a light simulator."""

    def step_wait(self) -> Any:
        actions = self.actions.tolist() if self.action_space.shape == () else self.actions
        buffers = self.buf_obs.get(None, self.buf_obs)  # one array, or a dict of them
        is_array = isinstance(buffers, np.ndarray)
        rewards, dones, infos = [], [], []
        for row, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = env.step(actions[row])
            info = {**info, "TimeLimit.truncated": truncated and not terminated}
            if terminated or truncated:
                info["terminal_observation"] = (copy.copy if is_array else copy.deepcopy)(observation)
                observation, self.reset_infos[row] = env.reset()
            if is_array:
                buffers[row] = observation
            else:
                self._save_obs(row, observation)
            rewards.append(reward)
            dones.append(terminated or truncated)
            infos.append(info)
        is_tuple = not is_array and 0 in buffers
        observations = self._obs_from_buf() if is_tuple else copy_observations(buffers)
        return observations, np.array(rewards, np.float32), np.array(dones, bool), infos
