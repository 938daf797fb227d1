import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

from currl import CurrlError
from currl.methods.learners import make_learner


def build(name="currl-ppo", env=None, **settings):
    return make_learner(name, env or make_vec_env("CartPole-v1"), 0, {"normalize": "none", **settings})


@pytest.mark.parametrize(
    ("name", "given", "start"), [("currl-ppo", {"learning_rate": 0.1}, 0.1), ("a2c", {}, 7e-4)]
)
def test_the_learning_rate_moves_evenly_to_its_final_value(name, given, start):
    schedule = build(name, final_learning_rate=1e-4, **given).lr_schedule
    assert [schedule(left) for left in (1, 0.5, 0, -0.1)] == pytest.approx(
        [start, (start + 1e-4) / 2, 1e-4, 1e-4]
    )
    with pytest.raises(CurrlError, match="final_learning_rate"):
        build(name, final_learning_rate=-1)


class Pictures(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, side):
        self.observation_space = gymnasium.spaces.Box(0, 255, (side, side, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "side", "options", "maps", "features"),
    [
        ("currl-ppo", 7, {}, [16, 32, 64], 64),
        ("currl-lstm", 35, {}, [16, 32, 64], 64),
        ("currl-ppo", 36, {}, [32, 64, 64], 512),
        ("currl-lstm", 36, {}, [32, 64, 64], 512),
        ("ppo", 36, {"shared_convolutions": [[5, 4, 4]], "shared_layers": [9]}, [5], 9),
        ("currl-ppo", 7, {"shared_layers": [9]}, [], 9),
        ("currl-ppo", 7, {"policy": "MlpPolicy"}, [], 147),
    ],
)
def test_pictures_get_a_network_that_fits(name, side, options, maps, features):
    policy = build(name, DummyVecEnv([lambda: Pictures(side)]), **options).policy
    assert [each.out_channels for each in policy.modules() if isinstance(each, nn.Conv2d)] == maps
    assert policy.features_dim == features


def test_a_convolution_that_does_not_fit_is_refused():
    with pytest.raises(CurrlError, match="does not fit"):
        build(env=DummyVecEnv([lambda: Pictures(7)]), shared_convolutions=[[4, 8, 1]])
