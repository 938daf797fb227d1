"""The progressive network and its policy."""

import copy

import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import currl
from currl.agents import PPO, ProgressiveNetwork, ProgressivePolicy, add_column
from currl.agents.column_engine import ColumnEngine
from currl.agents.columns import Normaliser
from currl.agents.engine import TorchEngine
from currl.agents.sensitivity import fisher_sensitivity

SMALL = {"n_steps": 16, "batch_size": 32, "n_epochs": 2, "seed": 0, "device": "cpu", "learning_rate": 3e-3}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def built_in(name, n_envs=4):
    space = gymnasium.make(name).unwrapped.task_space
    return currl.make_vec_env(name, currl.make_teacher("uniform", space, seed=0), n_envs, seed=0)


def test_plain_laterals_follow_the_formula():
    network = ProgressiveNetwork(3, 2, layers=[4])
    network.add_column(5)
    x, (old, new) = torch.randn(7, 3), network.columns
    own, lateral = new.head.weight.split(4, dim=1)
    expected = new.layers[0](x).relu() @ own.T + old.layers[0](x).relu() @ lateral.T + new.head.bias
    assert torch.allclose(network(x), expected, atol=1e-6)
    assert network(x, 0).shape == (7, 2)


def test_adapters_follow_the_formula_and_keep_a_columns_width():
    network = ProgressiveNetwork(3, 2, layers=[4], lateral="adapter", alpha=0.1)
    network.add_column(2), network.add_column(2)
    x, new = torch.randn(7, 3), network.columns[2]
    first, second, third = (column.layers[0](x).relu() for column in network.columns)
    adapted = new.adapters[0].projection(0.1 * torch.cat([first, second], 1)).relu()
    assert torch.allclose(network(x), new.head(torch.cat([third, adapted], 1)), atol=1e-6)
    network(x).sum().backward()
    assert new.head.in_features == 8 and new.adapters[0].alpha.grad.abs().min() > 0


@pytest.mark.parametrize("lateral", ["linear", "adapter"])
def test_a_plain_training_loop_leaves_earlier_columns_alone_and_any_size_loads(lateral):
    def build():
        return ProgressiveNetwork((2, 9, 9), 3, [8], [[4, 3, 2], [4, 2, 1]], lateral, normalize=True)

    network, x, before = build(), torch.randn(16, 2, 9, 9), []
    for column in range(3):
        optimizer = torch.optim.SGD(network.train().parameters(), lr=0.1, weight_decay=0.1)
        for _ in range(2):
            network(x * (column + 2) + column).square().mean().backward()
            optimizer.step()
        before.append(network.eval()(x))
        network.add_column(4 + column)
    loaded = build().eval()
    loaded.load_state_dict(network.state_dict())
    for column, outputs in enumerate(before):
        assert torch.equal(network(x, column), outputs) and torch.equal(loaded(x, column), outputs)
    assert [each.head.weight.requires_grad for each in loaded.columns] == [False, False, False, True]


def test_the_normaliser_keeps_exact_moments():
    normaliser, x = Normaliser((3,)), torch.randn(50, 3) * 4 + 2
    for part in x.split([1, 9, 40]):
        normaliser(part)
    assert torch.allclose(normaliser.mean, x.mean(0), atol=1e-5)
    assert torch.allclose(normaliser.variance, x.var(0, correction=0), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lateral": "adaptor"}, "Did you mean 'adapter'"),
        ({"layers": []}, "needs a hidden layer"),
        ({"layers": 64}, "must be a list"),
        ({"convolutions": [[4, 3]]}, "maps, kernel, stride"),
        ({"convolutions": [[4, 9, 1]]}, "does not fit"),
    ],
)
def test_a_bad_network_is_explained(options, message):
    with pytest.raises(currl.CurrlError, match=message):
        ProgressiveNetwork((1, 8, 8), 2, **options)


@pytest.mark.parametrize(
    ("name", "columns", "head_only"),
    [
        ("currl/Catch-v0", 1, False),
        ("currl/Catch-v0", 3, False),
        ("currl/Catch-v0", 2, True),
        ("currl/Hallway-v0", 2, False),
        ("Pendulum-v1", 2, False),
        ("FrozenLake-v1", 2, False),
    ],
)
def test_the_kernels_compute_torchs_update(name, columns, head_only):
    env = built_in(name) if name.startswith("currl") else make_vec_env(name, 4, seed=0)
    model = PPO(ProgressivePolicy, env, policy_kwargs={"net_arch": [13, 7]}, ent_coef=0.01, **SMALL)
    for _ in range(columns - 1):
        model.learn(64)
        add_column(model)
    if head_only:
        model.policy.train_head_only()
    model.learn(64)
    assert isinstance(model.engine, ColumnEngine)
    start, optimizer = copy.deepcopy((model.policy.state_dict(), model.policy.optimizer.state_dict()))
    results = []
    for on_kernels in (True, False):
        model.set_parameters(copy.deepcopy({"policy": start, "policy.optimizer": optimizer}))
        np.random.seed(0)
        engine = model.engine if on_kernels else TorchEngine(model.policy)
        engine.update(model, model.rollout_buffer, None)
        assert model.rollout_buffer.generator_ready != on_kernels  # which torch's update sets
        results.append(copy.deepcopy(model.policy.state_dict()))
    torch.testing.assert_close(*results, atol=2e-5, rtol=0)
    changed = {key for key in start if not torch.equal(start[key], results[0][key])}
    layers = {f"network.columns.{columns - 1}.layers.{i}" for i in ([2] if head_only else range(3))}
    assert {key.rsplit(".", 1)[0] for key in changed if "log_std" not in key} == layers


@pytest.mark.parametrize("learner", [PPO, stable_baselines3.PPO])
def test_columns_with_their_own_actions_stay_the_same_and_load(learner, tmp_path):
    def pendulum(space, convert):
        def make():
            return gymnasium.wrappers.TransformAction(gymnasium.make("Pendulum-v1"), convert, space)

        return make_vec_env(make, 2 + isinstance(space, spaces.Box), seed=0)

    tasks = [
        (spaces.Discrete(5), lambda action: [action - 2.0]),
        (spaces.Box(-2, 2, (2,)), lambda action: action[:1]),
        (spaces.MultiDiscrete([2, 3]), lambda action: [action.sum() - 1.5]),
        (spaces.MultiBinary(2), lambda action: [action.sum() - 1.0]),
    ]
    options = SMALL | {"batch_size": 16, "policy_kwargs": {"net_arch": [8], "normalize_observations": True}}
    model, x, before = learner(ProgressivePolicy, pendulum(*tasks[0]), **options), torch.randn(9, 3), []
    for column, task in enumerate(tasks):
        if column:
            add_column(model, pendulum(*task))
        before.append(model.learn(32).policy.eval().outputs(x))
        assert model.policy.network.columns[-1].normaliser.count > 0
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy")
    loaded = stable_baselines3.PPO.load(tmp_path / "model", pendulum(*tasks[-1])).learn(32)
    assert not torch.equal(loaded.policy.eval().outputs(x), before[-1])
    for policy in (model.policy, loaded.policy, ProgressivePolicy.load(tmp_path / "policy")):
        for column, (space, _) in enumerate(tasks[:-1]):
            with policy.serving(column):
                action = policy.predict(x[0].numpy())[0]
                assert policy.action_space == space and action in space
                torch.testing.assert_close(policy.outputs(x), before[column], atol=0, rtol=0)


def test_misuse_is_refused_and_changes_nothing():
    model = PPO(ProgressivePolicy, built_in("currl/Catch-v0"), **SMALL)
    with pytest.raises(currl.CurrlError, match="one observation"):
        add_column(model, make_vec_env("CartPole-v1"))
    with pytest.raises(currl.CurrlError, match="norm_obs=False"):
        add_column(model, VecNormalize(built_in("currl/Catch-v0")))
    with pytest.raises(currl.CurrlError, match="no columns"):
        add_column(PPO("MlpPolicy", "CartPole-v1"))
    other = PPO(ProgressivePolicy, built_in("currl/Catch-v0"), policy_kwargs={"net_arch": [5]}, **SMALL)
    add_column(other)
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.policy.load_state_dict(other.policy.state_dict())
    assert model.policy.n_columns == 1 and model.get_vec_normalize_env() is None
    with other.policy.serving(0), pytest.raises(currl.CurrlError, match="frozen"):
        other.learn(64)


def test_fisher_sensitivity_finds_the_column_in_use_whatever_its_scale():
    policy = ProgressivePolicy(spaces.Box(-9, 9, (4,)), spaces.Discrete(3), lambda _: 0.0, net_arch=[6])
    policy.add_column()
    x, (old, new) = torch.randn(400, 4).numpy(), policy.network.columns
    new.layers[0].weight.data = 10 * old.layers[0].weight
    weights = torch.randn(4, 6)
    for own, lateral, expected in (
        (0.1, 0, [0, 1]),
        (0, 1, [1, 0]),
        (0.1, 1, [0.5, 0.5]),
        (0.1, 2, [0.8, 0.2]),
    ):
        new.head.weight.data = torch.cat([own * weights, lateral * weights], 1)
        np.testing.assert_allclose(fisher_sensitivity(policy, x), [expected], atol=1e-4)
