"""currl's PPO against SB3's, on the same data."""

import copy

import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from currl.agents import PPO, SharedCnn, SharedMlp
from currl.agents.dense import DenseEngine
from currl.agents.engine import TorchEngine
from currl.agents.wide import WideEngine

BOX = spaces.Box(-1, 1, (3,))
MIXED = spaces.Dict(b=spaces.Box(-1, 1, (2, 3)), a=spaces.Discrete(4), c=spaces.MultiDiscrete([2, 3]))
SHORT = {"n_steps": 12, "batch_size": 24, "n_epochs": 2, "seed": 1, "ent_coef": 0.02, "learning_rate": 3e-3}
FIELDS = ("actions", "rewards", "episode_starts", "values", "log_probs", "advantages", "returns")


def trunk(*layers, net_arch=(), activation_fn=nn.ReLU, **rest):
    options = {"layers": layers, "activation_fn": activation_fn}
    shared = {"features_extractor_class": SharedMlp, "features_extractor_kwargs": options}
    return {"policy_kwargs": {**shared, "net_arch": list(net_arch), **rest}}


DENSE = {
    "defaults": (None, None, {}),
    "continuous": (None, BOX, {}),
    "shared trunk": (None, None, trunk(64, 64)),
    "trunk and heads": (None, BOX, trunk(13, net_arch=[7], activation_fn=nn.Tanh, log_std_init=-1)),
    "two trunks": (None, None, trunk(9, 5, share_features_extractor=False)),
    "uneven": (None, None, {"policy_kwargs": {"net_arch": {"pi": [], "vf": [1, 11]}}}),
    "linear": (None, BOX, {"policy_kwargs": {"net_arch": []}}),
    "discrete observations": (spaces.Discrete(7), spaces.Discrete(19), {}),
    "dict": (MIXED, None, {}),
    "dict trunk": (MIXED, spaces.Box(-1, 1, (2, 2)), trunk(10)),
    "float64 observations": (spaces.Box(-50, 50, (3,), np.float64), None, {}),
    "value clip": (None, BOX, {"clip_range_vf": 0.02, "clip_range": 0.02}),
    "target kl": (None, BOX, {"target_kl": 0.002, "n_epochs": 20}),
    "schedules": (None, None, {name: lambda left: 0.01 * left for name in ("learning_rate", "clip_range")}),
    "raw advantages": (None, None, {"normalize_advantage": False, "max_grad_norm": 100, "vf_coef": 0.1}),
    "one left over": (None, None, {"batch_size": 47}),
    "several blocks": (None, None, {"n_steps": 75, "batch_size": 300, "n_epochs": 3, "clip_range": 0.01}),
    "adam options": (None, None, {"policy_kwargs": {"optimizer_kwargs": {"betas": (0.5, 0.9), "eps": 1e-3}}}),
    "weight decay": (None, None, {"policy_kwargs": {"optimizer_kwargs": {"weight_decay": 0.1}}}),
    "rmsprop": (None, None, {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}}),
}


class Doubled(ActorCriticPolicy):
    def extract_features(self, obs, features_extractor=None):
        return 2 * super().extract_features(obs, features_extractor)


def cnn(convolutions, layers, activation_fn=nn.ReLU, **rest):
    options = {"convolutions": convolutions, "layers": layers, "activation_fn": activation_fn}
    shared = {"features_extractor_class": SharedCnn, "features_extractor_kwargs": options}
    return {"policy_kwargs": {**shared, "net_arch": [], **rest}}


class Own(BaseFeaturesExtractor):
    """An extractor as SB3's manual has users write one."""

    def __init__(self, space, middle=nn.Tanh):
        super().__init__(space, 6)
        self.first, self.relu = nn.Conv2d(3, 4, (3, 2), stride=(2, 1), padding=(1, 0)), nn.ReLU()
        self.rest = nn.Sequential(
            nn.Conv2d(4, 5, 3, padding="same"), middle(), nn.Flatten(), nn.Linear(140, 6)
        )

    def forward(self, pictures):
        hidden = self.relu(self.first(pictures))
        return self.rest(hidden)


class Scaled(Own):
    def forward(self, pictures):
        return self.rest(self.relu(self.first(pictures * 2)))


class Moody(Own):
    def forward(self, pictures):
        hidden = self.first(pictures)
        return self.rest(hidden if self.training else self.relu(hidden))


class Forgetful(Own):
    def forward(self, pictures):
        hidden = self.first(pictures)
        self.relu(hidden)
        return self.rest(hidden)


def own(extractor, **options):
    return (
        VIEW,
        None,
        {"policy_kwargs": {"features_extractor_class": extractor, "features_extractor_kwargs": options}},
    )


IMAGE = spaces.Box(0, 255, (36, 44, 1), np.uint8)
VIEW = spaces.Box(0, 255, (7, 8, 3), np.uint8)
FIELD = spaces.Box(-1, 1, (2, 9, 6))
SLOW = {"learning_rate": 1e-4}  # Adam moves a weight by a whole step on a slope that is mostly rounding
WIDE = {
    "nature": (IMAGE, None, {"policy": "CnnPolicy", **SLOW}),
    "small view": (VIEW, BOX, {"policy_kwargs": {"features_extractor_class": SharedCnn}, **SLOW}),
    "odd sizes": (FIELD, spaces.Discrete(19), cnn([[5, 3, 2], [35, 2, 1]], [67, 3], nn.Tanh)),
    "no dense layer": (FIELD, BOX, cnn([[3, 1, 1]], [])),
    "two cnns": (VIEW, None, cnn([[4, 3, 2]], [9], net_arch=[5], share_features_extractor=False)),
    "raw pixels": (VIEW, None, cnn([[2, 4, 3]], [], normalize_images=False) | {"learning_rate": 1e-6}),
    "flattened image": (VIEW, None, {"policy_kwargs": {"net_arch": [4]}}),
    "dict with image": (spaces.Dict(image=IMAGE, box=BOX, kind=spaces.Discrete(4), z=FIELD), None, SLOW),
    "a million weights": (MIXED, None, trunk(1100, 1000) | SLOW),
    "several pieces": (VIEW, BOX, cnn([[16, 2, 1]], [40]) | SLOW | {"n_steps": 75, "batch_size": 280}),
    "own extractor": own(Own),
    "kl limit": (FIELD, BOX, cnn([[3, 2, 2]], []) | {"target_kl": 0.002, "n_epochs": 20}),
}
TORCH = {
    "arithmetic in forward": own(Scaled),
    "a flag in forward": own(Moody),
    "a result dropped": own(Forgetful),
    "unknown layer": own(Own, middle=nn.GELU),
    "multi-discrete": (None, spaces.MultiDiscrete([2, 3]), {}),
    "multi-binary": (None, spaces.MultiBinary(2), {}),
    "gsde": (None, BOX, {"use_sde": True, "sde_sample_freq": 5, "policy_kwargs": {"squash_output": True}}),
    "elu": (None, BOX, {"policy_kwargs": {"activation_fn": nn.ELU}}),
    "subclass": (None, None, {"policy": Doubled}),
}


def build(kind, make_envs, observation_space, action_space, options, wrap=lambda env: env):
    policy = "MultiInputPolicy" if isinstance(observation_space, spaces.Dict) else "MlpPolicy"
    env = wrap(make_envs(observation_space, action_space))
    return kind(env=env, **{"policy": policy, "device": "cpu", **SHORT, **copy.deepcopy(options)})


class Watcher(BaseCallback):
    """Keeps the first rollout, and what callbacks could see of it."""

    def __init__(self):
        super().__init__()
        self.steps, self.buffer = [], None

    def _on_step(self):
        self.steps.append(dict(self.locals))
        return True

    def _on_rollout_end(self):
        self.buffer = self.buffer or copy.deepcopy(self.model.rollout_buffer)


def assert_same_update(ours, stock):
    assert ours.logger.name_to_value.keys() == stock.logger.name_to_value.keys()
    for tag, value in stock.logger.name_to_value.items():
        assert ours.logger.name_to_value[tag] == pytest.approx(value, rel=1e-3, abs=1e-5), tag
    torch.testing.assert_close(ours.policy.state_dict(), stock.policy.state_dict(), rtol=1e-4, atol=3e-5)
    slopes = ([each.grad for each in model.policy.parameters()] for model in (ours, stock))
    if stock.target_kl is None and stock.policy.action_net.weight.requires_grad:
        torch.testing.assert_close(*slopes, rtol=1e-3, atol=1e-5)
    states = (model.policy.optimizer.state_dict()["state"] for model in (ours, stock))
    torch.testing.assert_close(*states, rtol=1e-3, atol=1e-5)


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("case", DENSE | WIDE)
def test_compiled_rollout_and_update_match_sb3(case, noise_envs):
    ours, stock = (build(kind, noise_envs, *(DENSE | WIDE)[case]) for kind in (PPO, stable_baselines3.PPO))
    assert isinstance(ours.engine, DenseEngine if case in DENSE else WideEngine)
    with torch.no_grad():
        ours.policy.action_net.weight *= 50  # far from uniform
    stock.policy.load_state_dict(ours.policy.state_dict())

    def roll(model):
        _, callback = model._setup_learn(1)
        model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
        model.set_logger(Logger(None, []))
        model._current_progress_remaining = 0.7

    roll(ours)
    recorded = iter(torch.tensor(ours.rollout_buffer.actions))

    def replay(observations):
        actions = next(recorded)
        values, log_probs, _ = stock.policy.evaluate_actions(observations, actions.squeeze(1))
        return actions.reshape(-1, *stock.action_space.shape), values, log_probs

    stock.policy.forward = replay
    roll(stock)
    for field in FIELDS:
        expected = getattr(stock.rollout_buffer, field)
        np.testing.assert_allclose(getattr(ours.rollout_buffer, field), expected, atol=2e-5, err_msg=field)
    np.testing.assert_equal(ours.rollout_buffer.observations, stock.rollout_buffer.observations)

    for model in (ours, stock):
        np.random.seed(5)
        model.train()
    assert_same_update(ours, stock)
    if case in ("target kl", "kl limit"):
        assert ours._n_updates < 20
    if case in ("value clip", "several blocks"):
        assert ours.logger.name_to_value["train/clip_fraction"] > 0.1


class Halved(RolloutBuffer):
    def add(self, obs, action, reward, *rest):
        super().add(obs, action, reward, *rest)
        self.values[self.pos - 1] /= 2


@pytest.mark.parametrize(
    ("case", "wrap"),
    [
        *(pytest.param(case, lambda env: env, id=name) for name, case in TORCH.items()),
        pytest.param(TORCH["elu"], VecNormalize, id="normalised"),
        pytest.param(
            (None, None, {"policy": Doubled, "rollout_buffer_class": Halved}), lambda env: env, id="buffer"
        ),
    ],
)
def test_torch_rollouts_match_sb3(case, wrap, noise_envs):
    runs = []
    for kind in (PPO, stable_baselines3.PPO):
        model = build(kind, noise_envs, *case, wrap)
        if kind is not PPO and model.use_sde:  # SB3 draws the first noise twice
            draws = iter([lambda n: None] + [model.policy.reset_noise] * 9)
            model.policy.reset_noise = lambda n, draws=draws: next(draws)(n)
        watcher = Watcher()
        runs.append((model.learn(48, watcher), watcher))
    (ours, our_view), (stock, stock_view) = runs
    assert isinstance(ours.engine, TorchEngine)
    for field in FIELDS:
        expected = getattr(stock_view.buffer, field)
        np.testing.assert_allclose(getattr(our_view.buffer, field), expected, atol=1e-5, err_msg=field)
    assert ours.logger.name_to_value.keys() == stock.logger.name_to_value.keys()
    assert [(each["r"], each["l"]) for each in ours.ep_info_buffer] == [
        (each["r"], each["l"]) for each in stock.ep_info_buffer
    ]
    assert ours.ep_success_buffer == stock.ep_success_buffer


@pytest.mark.parametrize("action_space", [None, BOX])
def test_callbacks_see_sb3s_variables(action_space, noise_envs):
    views = Watcher(), Watcher()
    for kind, view in zip((PPO, stable_baselines3.PPO), views, strict=True):
        build(kind, noise_envs, None, action_space, {}).learn(48, view)
    ours, stock = (view.steps[0] for view in views)
    assert stock.keys() <= ours.keys()
    for name in (
        "obs_tensor",
        "actions",
        "clipped_actions",
        "values",
        "log_probs",
        "new_obs",
        "rewards",
        "dones",
    ):
        assert (ours[name].shape, ours[name].dtype) == (stock[name].shape, stock[name].dtype), name
    assert [step["n_steps"] for step in views[0].steps] == [step["n_steps"] for step in views[1].steps]


def test_a_frozen_layer_stays_frozen_and_thaws_as_in_sb3(noise_envs):
    ours, stock = (build(kind, noise_envs, None, None, {}) for kind in (PPO, stable_baselines3.PPO))
    ours.learn(48)
    stock.set_parameters(copy.deepcopy(ours.get_parameters()))
    rollout, stock._n_updates = ours.rollout_buffer, ours._n_updates
    for trainable in (False, True):
        before = ours.policy.action_net.weight.clone()
        for model in (ours, stock):
            model.rollout_buffer = copy.deepcopy(rollout)
            model.policy.action_net.requires_grad_(trainable)
            model.set_logger(Logger(None, []))
            np.random.seed(0)
            model.train()
        assert torch.equal(before, ours.policy.action_net.weight) != trainable
        assert_same_update(ours, stock)


def test_tanh_is_exact_to_rounding(noise_envs):
    model = build(PPO, noise_envs, spaces.Box(-1, 1, (1,)), None, {"policy_kwargs": {"net_arch": [1]}})
    for layer in (model.policy.mlp_extractor.value_net[0], model.policy.value_net):
        nn.init.ones_(layer.weight)
    x = np.concatenate([np.linspace(-12, 12, 20_001), np.geomspace(1e-12, 1e30, 500)]).astype(np.float32)
    np.testing.assert_allclose(model.engine.values(x[:, None]), np.tanh(x.astype(float)), rtol=5e-7)
