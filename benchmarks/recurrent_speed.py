"""Steps a second of currl's LSTM policy, against sb3-contrib's RecurrentPPO.

    taskset -c 0 python benchmarks/recurrent_speed.py

Both have one network (a shared ReLU layer of 64, a shared LSTM, linear heads), one environment and one set
of settings. They take turns, and each figure is the median over the seeds, in CPU time, without compiling.
"""

import argparse
import statistics
import time
from functools import partial

import torch
from ppo_speed import SETTINGS, key_door_light, race
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env

from currl.agents import PPO, SharedMlp

NETWORK = {
    "features_extractor_class": SharedMlp,
    "features_extractor_kwargs": {"layers": [64]},
    "net_arch": [],
}
SHARED_LSTM = {"shared_lstm": True, "enable_critic_lstm": False}  # which currl's always is
SMALL = {"n_steps": 128, "batch_size": 128, "n_epochs": 10}  # RecurrentPPO's defaults


def train(learner, make_env, settings, units: int, steps: int, seed: int) -> dict[str, float]:
    network = NETWORK | {"lstm_hidden_size": units} | (SHARED_LSTM if learner is RecurrentPPO else {})
    model = learner(
        "MlpLstmPolicy", make_env(), seed=seed, device="cpu", **settings | {"policy_kwargs": network}
    )
    model.learn(1)
    start, before = time.process_time(), model.num_timesteps
    model.learn(steps, reset_num_timesteps=False)
    speed = (model.num_timesteps - before) / (time.process_time() - start)
    return {"speed": speed, "return": statistics.mean([each["r"] for each in model.ep_info_buffer] or [0])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = parser.parse_args().seeds
    torch.set_num_threads(1)
    cartpoles = partial(make_vec_env, "CartPole-v1", 8)
    for title, *setup in (
        ("Key-door-light, batched, 64 units", key_door_light, SETTINGS, 64, 65_536),
        ("Key-door-light, batched, 256 units", key_door_light, SETTINGS, 256, 16_384),
        ("Eight CartPoles in a DummyVecEnv, 64 units, RecurrentPPO's settings", cartpoles, SMALL, 64, 1024),
    ):
        learners = {"currl": PPO, "RecurrentPPO": RecurrentPPO}
        race(title, {name: partial(train, learner, *setup) for name, learner in learners.items()}, seeds)


if __name__ == "__main__":
    main()
