"""Steps a second of `currl.agents.PPO`, against stock SB3 and a fully jitted JAX PPO.

    taskset -c 0 python benchmarks/ppo_speed.py --jax-python PEERS/bin/python

All have one network and one set of settings. The learners take turns, and each figure is the median over
the seeds, in CPU time. Compiling is left out for numba and JAX alike.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env

import currl
from currl.agents import PPO, SharedMlp

N_ENVS = 256
KEY_DOOR_LIGHT = "currl/KeyDoorLight-v0"
SETTINGS = {
    "n_steps": 32,
    "batch_size": 2048,
    "n_epochs": 2,
    "learning_rate": 3e-3,
    "gamma": 0.98,
    "gae_lambda": 0.9,
    "ent_coef": 0.01,
    "policy_kwargs": {"features_extractor_class": SharedMlp, "net_arch": []},
}
Result = dict[str, float]


def key_door_light():
    teacher = currl.make_teacher("uniform", gymnasium.make(KEY_DOOR_LIGHT).unwrapped.task_space, seed=0)
    return currl.make_vec_env(KEY_DOOR_LIGHT, teacher, N_ENVS)


def native_cartpole():
    return gymnasium.make_vec("CartPole-v1", N_ENVS, vectorization_mode="vector_entry_point")


def train(learner, make_env, steps: int, seed: int, settings=SETTINGS) -> Result:
    model = learner("MlpPolicy", make_env(), seed=seed, device="cpu", **settings)
    model.learn(1)  # loads the kernels, and whatever torch imports late
    start, before = time.process_time(), model.num_timesteps
    model.learn(steps, reset_num_timesteps=False)
    speed = (model.num_timesteps - before) / (time.process_time() - start)
    return {"speed": speed, "return": statistics.mean(each["r"] for each in model.ep_info_buffer)}


def train_jax(python: str, steps: int, seed: int) -> Result:
    command = [python, Path(__file__).with_name("jax_ppo.py"), f"--steps={steps}", f"--seed={seed}"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def race(title: str, arms: dict[str, Callable[[int], Result]], seeds: int) -> None:
    rounds = [{name: arm(seed) for name, arm in arms.items()} for seed in range(seeds)]
    speeds = {name: sorted(each[name]["speed"] for each in rounds) for name in arms}
    ours = statistics.median(next(iter(speeds.values())))
    print(f"\n{title}\n{'':28}{'steps/s':>10}{'range':>24}{'currl is':>10}{'last return':>13}")
    for name, each in speeds.items():
        speed, spread = statistics.median(each), f"{each[0]:,.0f} to {each[-1]:,.0f}"
        last_return = statistics.median(results[name]["return"] for results in rounds)
        print(f"{name:28}{speed:>10,.0f}{spread:>24}{ours / speed:>9.1f}×{last_return:>13.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jax-python", help="an interpreter with jax, optax and gymnax")
    parser.add_argument("--steps", type=int, default=2_000_000, help="SB3 is timed on a tenth of these")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    steps, stock = arguments.steps, stable_baselines3.PPO

    dummy = partial(make_vec_env, KEY_DOOR_LIGHT, N_ENVS)  # SB3's own, with no teacher to pay for
    arms = {
        "currl, batched": partial(train, PPO, key_door_light, steps),
        "currl, DummyVecEnv": partial(train, PPO, dummy, steps // 10),
        "SB3, batched": partial(train, stock, key_door_light, steps // 10),
        "SB3, DummyVecEnv": partial(train, stock, dummy, steps // 10),
    }
    race("Key-door-light", arms, arguments.seeds)

    arms = {"currl, Gymnasium's vector": partial(train, PPO, native_cartpole, steps)}
    if arguments.jax_python:
        arms["JAX, gymnax"] = partial(train_jax, arguments.jax_python, steps)
    race("CartPole", arms, arguments.seeds)

    eight = partial(make_vec_env, "CartPole-v1", 8)
    arms = {
        name: partial(train, learner, eight, steps // 200, settings={"n_steps": 512})
        for name, learner in (("currl", PPO), ("SB3", stock))
    }
    race("Eight CartPoles in a DummyVecEnv, SB3's default network and minibatches", arms, arguments.seeds)


if __name__ == "__main__":
    main()
