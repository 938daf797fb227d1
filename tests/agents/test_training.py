"""Short real training."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from torch import nn

from currl.agents import PPO, SharedCnn, SharedMlp

FAST = {
    "n_steps": 32,
    "n_epochs": 2,
    "learning_rate": 3e-3,
    "gamma": 0.98,
    "gae_lambda": 0.9,
    "ent_coef": 0.01,
}
TRUNK = {"features_extractor_class": SharedMlp, "net_arch": []}


class Aim(gym.Env):
    """One step, which should point at the shown spot, or away from it when `flip` is set."""

    observation_space = spaces.Dict(spot=spaces.Box(-1, 1, (2,)), flip=spaces.Discrete(2))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = {
            "spot": self.np_random.uniform(-1, 1, 2).astype(np.float32),
            "flip": self.np_random.integers(2),
        }
        return self.shown, {}

    def step(self, action):
        miss = action - self.shown["spot"] * (1 - 2 * self.shown["flip"])
        return self.shown, -float(miss @ miss), True, False, {}


def cartpole(steps, seed):
    env = gym.make_vec("CartPole-v1", 64, vectorization_mode="vector_entry_point")
    return PPO("MlpPolicy", env, batch_size=512, policy_kwargs=TRUNK, seed=seed, **FAST).learn(steps)


def recent_return(model):
    return np.mean([each["r"] for each in model.ep_info_buffer])


def test_cartpole_is_balanced():
    returns = [recent_return(cartpole(300_000, seed)) for seed in range(3)]
    assert np.median(returns) > 300  # a random policy gets 22


def test_one_seed_gives_one_model():
    first, again, other = (cartpole(10_000, seed).policy.action_net.weight for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize("policy_kwargs", [TRUNK, {"activation_fn": nn.ELU}], ids=["dense", "torch"])
def test_continuous_actions_are_learnt_from_dict_observations(policy_kwargs):
    env = make_vec_env(Aim, 8, seed=0)
    settings = {**FAST, "n_epochs": 4, "ent_coef": 0}
    model = PPO("MultiInputPolicy", env, policy_kwargs=policy_kwargs, seed=0, **settings).learn(8000)
    assert recent_return(model) > -0.35  # ignoring `flip` gets −0.67 at best


class Spot(gym.Env):
    """One step, which should name the column of the lit pixel."""

    observation_space, action_space = spaces.Box(0, 255, (5, 5, 3), np.uint8), spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, self.column, colour = self.np_random.integers([5, 5, 3])
        self.picture = np.zeros((5, 5, 3), np.uint8)
        self.picture[row, self.column, colour] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.column), True, False, {}


def test_convolutions_learn_where_a_pixel_is():
    settings = FAST | {
        "n_steps": 16,
        "batch_size": 64,
        "policy_kwargs": {"features_extractor_class": SharedCnn, "net_arch": []},
    }
    model = PPO("CnnPolicy", make_vec_env(Spot, 16), seed=0, **settings).learn(5000)
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 0.85
