"""Saved models pass between currl's PPO and stock SB3."""

import copy
import json
import zipfile

import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces

from currl import CurrlError
from currl.agents import PPO, SharedCnn, SharedMlp
from currl.agents.dense import DenseEngine
from currl.agents.engine import TorchEngine

SHORT = {"n_steps": 8, "batch_size": 16, "n_epochs": 2, "seed": 0, "learning_rate": 0.01}
DICT = spaces.Dict(b=spaces.Box(-1, 1, (2,)), a=spaces.Discrete(3))
PICTURE = spaces.Box(0, 255, (3, 5, 6), np.uint8)
CASES = {
    "discrete": ("MlpPolicy", None, None, {}),
    "continuous": ("MlpPolicy", None, spaces.Box(-1, 1, (2,)), {}),
    "dict trunk": ("MultiInputPolicy", DICT, None, {"features_extractor_class": SharedMlp, "net_arch": []}),
    "pictures": ("CnnPolicy", PICTURE, None, {"features_extractor_class": SharedCnn}),
    "torch engine": ("MlpPolicy", None, spaces.MultiBinary(2), {}),
}


def assert_same_learner(first, second):
    torch.testing.assert_close(first.policy.state_dict(), second.policy.state_dict(), rtol=0, atol=0)
    states = (model.policy.optimizer.state_dict()["state"] for model in (first, second))
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.parametrize("case", CASES)
def test_stock_sb3_loads_a_saved_model_and_trains_on(case, noise_envs, tmp_path):
    policy, observation_space, action_space, policy_kwargs = CASES[case]
    env = noise_envs(observation_space, action_space)
    ours = PPO(policy, env, policy_kwargs=policy_kwargs, **SHORT).learn(64)
    ours.save(tmp_path / "model")
    stock = stable_baselines3.PPO.load(tmp_path / "model", env)
    assert type(stock.policy.optimizer) is torch.optim.Adam
    assert_same_learner(ours, stock)
    observations = env.reset()
    values = stock.policy.predict_values(stock.policy.obs_to_tensor(observations)[0]).detach().ravel()
    np.testing.assert_allclose(ours.engine.values(observations), values, atol=1e-5)
    assert stock.learn(32, reset_num_timesteps=False).num_timesteps == 96


def test_a_default_model_file_needs_nothing_of_currl(noise_envs, tmp_path):
    PPO("MlpPolicy", noise_envs(), **SHORT).learn(32).save(tmp_path / "ours")
    stable_baselines3.PPO("MlpPolicy", noise_envs(), **SHORT).learn(32).save(tmp_path / "stock")
    ours, stock = (zipfile.ZipFile(tmp_path / name).read("data") for name in ("ours.zip", "stock.zip"))
    assert json.loads(ours).keys() == json.loads(stock).keys()
    assert b"currl" not in ours


def test_a_stock_model_loads_into_the_tuned_engine(noise_envs, tmp_path):
    stock = stable_baselines3.PPO("MlpPolicy", noise_envs(), **SHORT).learn(32)
    stock.save(tmp_path / "model")
    ours = PPO.load(tmp_path / "model", noise_envs())
    assert_same_learner(ours, stock)
    assert isinstance(ours.learn(32).engine, DenseEngine)
    assert {float(state["step"]) for state in ours.policy.optimizer.state.values()} == {8}


def test_parameters_set_on_a_trained_model_are_the_ones_it_trains(noise_envs):
    source, used = (PPO("MlpPolicy", noise_envs(), **SHORT).learn(steps) for steps in (32, 96))
    used.set_parameters(copy.deepcopy(source.get_parameters()))
    for model in (source, used):
        model.set_env(noise_envs())
        model.set_random_seed(3)
        model.learn(64)
    assert_same_learner(source, used)


def test_a_hook_added_later_moves_the_policy_to_torch(noise_envs):
    model = PPO("MlpPolicy", noise_envs(), **SHORT).learn(32)
    model.policy.value_net.register_forward_hook(lambda module, inputs, output: 0 * output + 7)
    assert isinstance(model.learn(32).engine, TorchEngine)
    assert (model.rollout_buffer.values == 7).all()


@pytest.mark.parametrize("action_space", [spaces.Discrete(3), spaces.Box(-1, 1, (2,)), spaces.MultiBinary(2)])
def test_sampling_on_the_side_follows_the_policy_and_leaves_global_generators(action_space, noise_envs):
    model = PPO("MlpPolicy", noise_envs(None, action_space), **SHORT)
    with torch.no_grad():
        model.policy.action_net.bias[:] = torch.linspace(-1, 1, len(model.policy.action_net.bias))
    observations = np.zeros((20_000, 5), np.float32)
    before = torch.get_rng_state(), np.random.get_state()[1:3]
    ours, again = (
        model.bound_actions(model.engine.sample(observations, np.random.default_rng(0))) for _ in range(2)
    )
    assert torch.equal(before[0], torch.get_rng_state())
    np.testing.assert_equal(before[1], np.random.get_state()[1:3])
    np.testing.assert_equal(ours, again)
    theirs = model.predict(observations)[0]
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(statistic(ours, axis=0), statistic(theirs, axis=0), atol=0.03)


@pytest.mark.parametrize(
    ("observation_space", "observations", "message"),
    [
        (None, np.full((2, 5), np.nan), "NaN or infinite"),
        (None, np.zeros((2, 4)), "has 4 numbers"),
        (PICTURE, np.zeros((2, 3, 5, 5)), "has 75 numbers"),
        (
            spaces.Dict(a=PICTURE, b=spaces.Discrete(3)),
            {"a": np.zeros((2, 90)), "b": np.array([0, 3])},
            "lie in",
        ),
        (
            spaces.Dict(a=PICTURE, b=spaces.Discrete(3)),
            {"a": np.zeros((2, 90)), "b": np.array([0])},
            "2 images",
        ),
        (spaces.Discrete(3), np.array([0, 3]), "lie in the observation space"),
    ],
)
def test_bad_observations_are_refused(observation_space, observations, message, noise_envs):
    policy = "MultiInputPolicy" if isinstance(observations, dict) else "MlpPolicy"
    model = PPO(
        policy, noise_envs(observation_space), policy_kwargs={"features_extractor_class": SharedMlp}, **SHORT
    )
    with pytest.raises(CurrlError, match=message):
        model.engine.sample(observations, np.random.default_rng(0))


@pytest.mark.parametrize("observation_space", [None, PICTURE])
def test_a_nan_reward_leaves_the_weights_as_they_were(observation_space, noise_envs):
    def spoil(local, _):
        local["rewards"][:] = np.nan
        return True

    model = PPO("MlpPolicy", noise_envs(observation_space), **SHORT)
    before = copy.deepcopy(model.policy.state_dict())
    with pytest.raises(CurrlError, match="rewards"):
        model.learn(32, spoil)
    torch.testing.assert_close(model.policy.state_dict(), before, rtol=0, atol=0)
    assert model.learn(32)._n_updates == 2  # and nothing of it lingers


def test_the_wide_engine_sees_weights_change(noise_envs):
    model = PPO("MlpPolicy", noise_envs(PICTURE), **SHORT)
    engine, pictures, weight = model.engine, model.env.reset(), model.policy.value_net.weight
    first = engine.values(pictures)
    with torch.no_grad():
        weight *= 2
    np.testing.assert_allclose(engine.values(pictures), 2 * first)
    weight.data *= 2
    np.testing.assert_allclose(model.engine.values(pictures), 4 * first)
    model.learn(32)
    expected = model.policy.predict_values(torch.tensor(pictures)).detach().ravel()
    np.testing.assert_allclose(engine.values(pictures), expected, atol=1e-5)
