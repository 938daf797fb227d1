import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env


class Noise(gym.Env):
    """Random observations of any space, with both kinds of ending and a reward that needs the action."""

    def __init__(self, observation_space=None, action_space=None):
        self.observation_space = observation_space or spaces.Box(-2, 2, (5,))
        self.action_space = action_space or spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action).astype(self.action_space.dtype))
        self.time += 1
        reward = float(np.sum(action) * 0.3 + self.np_random.normal())
        terminated = bool(self.np_random.random() < 0.15)
        return self.observe(), reward, terminated, self.time == 5, {"is_success": terminated}

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


@pytest.fixture
def noise():
    return Noise


@pytest.fixture
def noise_envs():
    def make(observation_space=None, action_space=None, n_envs=4):
        return make_vec_env(lambda: Noise(observation_space, action_space), n_envs, seed=0)

    return make
