"""Training speed of each kind of policy, beside stock SB3 with the same network and settings."""

import numpy as np
import sb3_contrib
import stable_baselines3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import currl
from benchmarks.speed.clock import forked, in_turns
from benchmarks.speed.report import require
from currl.agents import PPO, ProgressivePolicy, SharedMlp
from currl.experiments.problems import PROBLEMS

SIZES, ROLLOUT_STEPS = (4, 40, 400), 32  # environments
TURN_SECONDS = 0.08


class SmallCnn(BaseFeaturesExtractor):
    """SB3's own needs pictures of 36 pixels, and Catch has 8."""

    def __init__(self, space):
        super().__init__(space, 64)
        convolutions = nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU()
        self.layers = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(256, 64), nn.ReLU())

    def forward(self, pictures):
        return self.layers(pictures)


# What gives sb3-contrib's policy the shape of currl's.
_ONE_LSTM = {"lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False, "net_arch": []}
_ONE_LAYER = {"features_extractor_class": SharedMlp, "features_extractor_kwargs": {"layers": [64]}}

#: By name: the problem whose environment it plays, and its `policy_kwargs`.
POLICIES = {
    "MlpPolicy": ("key-door-light", {}),
    "MultiInputPolicy": ("point-mass", {}),
    "CnnPolicy": ("catch", {"features_extractor_class": SmallCnn}),
    "MlpLstmPolicy": ("key-door-light", {}),
    "MultiInputLstmPolicy": ("hallway", {}),
    "CnnLstmPolicy": ("catch", {"features_extractor_class": SmallCnn}),
    "ProgressivePolicy": ("catch", {}),
}


def rollout_and_update(name, n_envs, stock=False):
    problem_name, options = POLICIES[name]
    problem, learner = PROBLEMS[problem_name], stable_baselines3.PPO if stock else PPO
    if stock and "Lstm" in name:
        learner, options = sb3_contrib.RecurrentPPO, _ONE_LSTM | (options or _ONE_LAYER)
    teacher = currl.make_teacher("uniform", problem.space, seed=0)
    env = currl.make_vec_env(problem.env, teacher, n_envs, seed=0, env_kwargs=problem.env_kwargs)
    settings = {"n_steps": ROLLOUT_STEPS, "batch_size": n_envs * ROLLOUT_STEPS // 4, "n_epochs": 2}
    policy = ProgressivePolicy if name == "ProgressivePolicy" else name
    model = learner(policy, env, policy_kwargs=dict(options), seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, []))
    return lambda: model.learn(1, log_interval=None, reset_num_timesteps=False)


def step_seconds(name, seconds):
    works = [rollout_and_update(name, n_envs, stock) for stock in (False, True) for n_envs in SIZES]
    return (np.reshape(in_turns(works, seconds, turns=2), (2, -1)) / SIZES / ROLLOUT_STEPS).tolist()


def measure(report):
    require("policy", PPO.policy_aliases, POLICIES)
    heads = [f"{n_envs} environments" for n_envs in SIZES]
    report.table(
        "Training steps a second, and times stock SB3's", "Policy", "On", *heads, "Growth", "Peak MB"
    )
    for name in report.chosen(POLICIES):
        for stock in (False, True):
            rollout_and_update(name, SIZES[0], stock)()  # loads the kernels, and what torch imports late
        (ours, theirs), megabytes = forked(step_seconds, name, TURN_SECONDS * report.effort)
        cells = [
            f"{round(1 / own, -3):,.0f} ({peer / own:.1f}×)" for own, peer in zip(ours, theirs, strict=True)
        ]
        report.row(f"`{name}`", f"`{POLICIES[name][0]}`", *cells, report.growth(f"`{name}`", ours), megabytes)
