"""Tasks that are played but not trained on, and tasks that name another player."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from torch import nn

import currl
from currl.agents import PPO
from currl.wrappers.vector import make_vector_env

ENGINES = {"dense": {}, "torch": {"activation_fn": nn.ELU}}
LAYOUTS = {"sb3": currl.make_vec_env, "gymnasium": make_vector_env}


class Levers(gym.Env):
    """Three pulls. The task's lever pays, and the learner cannot see which that is."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lever, self.time = options["task"]["lever"] if options else 0, 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.ones(1, np.float32), float(action == self.lever), self.time == 3, False, {}


class Marker(currl.Teacher):
    """Lever 1 is the commoner task, and carries the marks."""

    def __init__(self, share=0.75, train=True, player=0):
        super().__init__(currl.TaskSpace(lever=currl.Int(0, 1)), seed=0)
        self.share, self.train, self.player = share, train, player
        self.scores = {0: [], 1: []}

    def propose(self, n):
        levers = self.rng.random(n) < self.share
        tasks = self.space.tasks([{"lever": int(lever)} for lever in levers])
        return tasks.marked(train=~levers | self.train, player=levers * self.player)

    def observe(self, tasks, scores):
        for task, score in zip(tasks, scores, strict=True):
            self.scores[task["lever"]].append(score)


def build(env, engine="dense"):
    policy_kwargs = {"net_arch": [8], **ENGINES[engine]}
    settings = {"n_steps": 16, "batch_size": 64, "n_epochs": 2, "learning_rate": 0.03, "gamma": 0.5}
    return PPO("MlpPolicy", env, policy_kwargs=policy_kwargs, seed=0, **settings)


def pulls_lever_1(model):
    return model.engine.sample(np.ones((1000, 1), np.float32), np.random.default_rng(0)).mean()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("train", [True, False])
def test_untrained_tasks_are_played_and_counted_but_teach_nothing(train, layout, engine):
    teacher = Marker(train=train)
    model = build(LAYOUTS[layout](Levers, teacher, 8), engine).learn(1500)
    assert pulls_lever_1(model) == pytest.approx(float(train), abs=0.1)
    assert len(teacher.scores[1]) > 2 * len(teacher.scores[0])
    assert 0 <= model.num_timesteps - 3 * teacher.told < 3 * 8


@pytest.mark.parametrize("engine", ENGINES)
def test_a_rollout_with_nothing_to_train_on_changes_nothing(engine):
    model = build(currl.make_vec_env(Levers, Marker(share=1, train=False), 8), engine)
    before = copy.deepcopy(model.policy.state_dict())
    model.learn(256)
    torch.testing.assert_close(model.policy.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_player_plays_and_learns_its_own_tasks(layout, engine):
    teacher = Marker(player=2)
    model = build(LAYOUTS[layout](Levers, teacher, 8))
    model.players[2] = other = build(make_vec_env(Levers, 8), engine)
    model.learn(1500)
    assert pulls_lever_1(model) < 0.1 and pulls_lever_1(other) > 0.9
    assert min(np.mean(scores[-20:]) for scores in teacher.scores.values()) > 2.5
    assert other.num_timesteps / model.num_timesteps == pytest.approx(0.75, abs=0.06)
    assert {"train/value_loss", "player_2/value_loss"} <= model.logger.name_to_value.keys()
    assert [each["r"] for each in model.ep_info_buffer] == teacher.scores[0][-100:]


def test_a_missing_or_unfit_player_is_an_error():
    model = build(currl.make_vec_env(Levers, Marker(player=1), 8))
    with pytest.raises(currl.CurrlError, match=r"Set model.players\[1\]"):
        model.learn(1)
    model.players[1] = build(make_vec_env("CartPole-v1", 8))
    with pytest.raises(currl.CurrlError, match="the learner's spaces"):
        model.learn(1)
