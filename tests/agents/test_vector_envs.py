"""Gymnasium vector environments, in every automatic-reset mode."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics, TransformReward
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from torch import nn

from currl import CurrlError
from currl.agents import PPO, vector_adapter

ENGINES = {"dense": {}, "torch": {"activation_fn": nn.ELU}}
GAMMA, LAMBDA = 0.9, 0.8


class Countdown(gym.Env):
    """Shows the time and pays 1 a step. Episodes of odd length terminate, and the others time out."""

    action_space = spaces.Discrete(2)

    def __init__(self, length, as_dict=False):
        self.length, self.as_dict, self.steps = length, as_dict, 0
        box = spaces.Box(0, 9, (1,))
        self.observation_space = spaces.Dict(time=box) if as_dict else box

    def observe(self):
        time = np.array([self.time], np.float32)
        return {"time": time} if self.as_dict else time

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time, self.steps = self.time + 1, self.steps + 1
        over, odd = self.time == self.length, self.length % 2 == 1
        return self.observe(), 1.0, over and odd, over and not odd, {"is_success": over and odd}


def countdowns(mode=AutoresetMode.NEXT_STEP, as_dict=False):
    return SyncVectorEnv([lambda n=n: Countdown(n, as_dict) for n in (3, 4)], autoreset_mode=mode)


def build(env, engine="dense", kind=PPO, **options):
    is_dict = isinstance(getattr(env, "single_observation_space", None), spaces.Dict)
    settings = {"n_steps": 20, "batch_size": 40, "gamma": GAMMA, "gae_lambda": LAMBDA, "seed": 0, **options}
    return kind(
        "MultiInputPolicy" if is_dict else "MlpPolicy", env, policy_kwargs=ENGINES[engine], **settings
    )


class Snapshot(BaseCallback):
    """The rollout and the policy just before the update."""

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.buffer = copy.deepcopy(self.model.rollout_buffer)
        self.parameters = copy.deepcopy(self.model.get_parameters())
        times = np.arange(5, dtype=np.float32)[:, None]
        is_dict = isinstance(self.buffer.observations, dict)
        self.values = self.model.engine.values({"time": times} if is_dict else times)
        np.random.seed(0)


@pytest.mark.parametrize("as_dict", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_only_played_steps_count_and_have_advantages(mode, as_dict):
    env, snapshot = countdowns(mode, as_dict), Snapshot()
    model = build(env).learn(1, snapshot)
    played = [each.steps for each in env.envs]
    assert played == ([15, 16] if mode is AutoresetMode.NEXT_STEP else [20, 20])
    assert model.num_timesteps == sum(played)
    assert {(each["r"], each["l"]) for each in model.ep_info_buffer} == {(3, 3), (4, 4)}
    assert list(model.ep_success_buffer) == [each["l"] == 3 for each in model.ep_info_buffer]

    values = snapshot.values
    for row, length in enumerate((3, 4)):
        following = np.append(values[1:length], 0 if length == 3 else values[length])
        errors = 1 + GAMMA * following - values[:length]
        episode = [errors[t:] @ (GAMMA * LAMBDA) ** np.arange(length - t) for t in range(length)]
        expected = np.tile(episode + [0] * (mode is AutoresetMode.NEXT_STEP), 3)
        np.testing.assert_allclose(snapshot.buffer.advantages[: len(expected), row], expected, atol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_update_is_sb3s_on_the_played_steps_alone(engine):
    snapshot = Snapshot()
    ours = build(countdowns(), engine).learn(1, snapshot)
    played = (snapshot.buffer.observations[..., 0] != [3, 4]).T
    stock = build(Countdown(3), engine, stable_baselines3.PPO, n_steps=31, batch_size=31)
    stock.set_parameters(snapshot.parameters)
    buffer = stock.rollout_buffer = RolloutBuffer(31, stock.observation_space, stock.action_space, "cpu")
    for field in ("observations", "actions", "values", "log_probs", "advantages", "returns"):
        getattr(buffer, field)[:, 0] = getattr(snapshot.buffer, field).swapaxes(0, 1)[played]
    buffer.full = True
    stock.set_logger(Logger(None, []))
    stock.train()
    torch.testing.assert_close(ours.policy.state_dict(), stock.policy.state_dict(), rtol=1e-4, atol=1e-5)


def test_a_reset_only_step_may_open_a_rollout():
    env = countdowns()
    model = build(env, n_steps=3, batch_size=6).learn(50)
    assert model.num_timesteps == sum(each.steps for each in env.envs)
    model.learn(1)  # starts afresh, whatever was waiting for its reset
    assert model.num_timesteps == 6


@pytest.mark.parametrize("mode", AutoresetMode)
def test_infos_read_as_sb3s(mode):
    adapter = vector_adapter(countdowns(mode))
    adapter.reset()
    steps = [adapter.step(np.zeros(2, int)) for _ in range(4)]
    for (_, _, dones, infos), row, timed_out in ((steps[2], 0, False), (steps[3], 1, True)):
        assert dones.tolist() == [not timed_out, timed_out]
        info = infos[row]
        assert (info["TimeLimit.truncated"], info["is_success"]) == (timed_out, not timed_out)
        assert info["terminal_observation"] == info["episode"]["r"] == info["episode"]["l"] == 3 + row
        assert "episode" not in infos[1 - row]


def test_returns_come_from_a_monitor_beneath_a_reward_wrapper():
    env = TransformReward(RecordEpisodeStatistics(countdowns()), lambda rewards: rewards / 10)
    assert {each["r"] for each in build(env).learn(1).ep_info_buffer} == {3, 4}


def test_the_adapter_reaches_attributes_and_refuses_what_it_cannot_do():
    adapter = vector_adapter(countdowns())
    assert adapter.get_attr("length", 1) == [4]
    adapter.set_attr("length", 5)
    assert adapter.get_attr("length") == [5, 5]
    with pytest.raises(CurrlError, match="indices"):
        adapter.set_attr("length", 6, 0)
    with pytest.raises(CurrlError, match="not a Countdown"):
        vector_adapter(Countdown(3))
