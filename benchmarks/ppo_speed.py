"""Steps a second of `currl.agents.PPO`, against a fully jitted JAX PPO, stock SB3 and the arithmetic limit.

    python benchmarks/ppo_speed.py jax --cores 2 --jax-python PEERS/bin/python
    python benchmarks/ppo_speed.py sb3
    python benchmarks/ppo_speed.py threads --cores 2

In each race all have one network and one set of settings, and the same cores. The learners take turns, and
each figure is the median over the seeds. Compiling is left out for numba and JAX alike. `sb3` measures CPU
time; the others measure wall time, and need an idle machine.
"""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import gymnasium
import numba
import numpy as np
import stable_baselines3
import torch
from learner_cases import CASES, COMMON
from learner_envs import CompiledCartPole, PictureGame
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env

import currl
from currl.agents import PPO, SharedCnn, SharedMlp, kernel_threads, vector_adapter
from currl.agents.kernels.vectors import LANES, as_intrinsic

KEY_DOOR_LIGHT = "currl/KeyDoorLight-v0"
# The default epochs and minibatches of SB3's PPO, with its default network, and of RecurrentPPO.
_STOCK = {"n_epochs": 10, "learning_rate": 3e-4}
STOCK_DENSE = CASES["dense"] | _STOCK | {"layers": None, "n_steps": 512, "batch_size": 64}
STOCK_LSTM = CASES["lstm"] | _STOCK | {"n_steps": 128, "batch_size": 128}
Result = dict[str, float]
Arm = Callable[[int], Result]


def train(learner, case, make_env, seed: int, share: float = 1) -> Result:
    """`share` is the part of the case's steps to time."""
    settings = {name: case[name] for name in ("n_steps", "batch_size", "n_epochs", "learning_rate")}
    policy = "MlpLstmPolicy" if case["units"] else "MlpPolicy"
    model = learner(
        policy,
        make_env(),
        policy_kwargs=network(learner, case),
        seed=seed,
        device="cpu",
        **settings,
        **COMMON,
    )
    model.learn(1)  # loads the kernels, and whatever torch imports late
    update, updates = model.train, []

    def timed_update():
        start = time.perf_counter()
        update()
        updates.append(time.perf_counter() - start)

    model.train, before = timed_update, model.num_timesteps
    start, cpu_start = time.perf_counter(), time.process_time()
    model.learn(int(case["steps"] * share), reset_num_timesteps=False)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    last_return = statistics.mean([each["r"] for each in model.ep_info_buffer] or [0])
    result = {"steps": model.num_timesteps - before, "seconds": seconds, "cpu_seconds": cpu_seconds}
    return result | {"return": last_return, "updating": sum(updates) / seconds}


def network(learner, case) -> dict:
    if case["layers"] is None:
        return {}
    extractor = {"layers": case["layers"]} | (
        {"convolutions": case["convolutions"]} if case["convolutions"] else {}
    )
    options = {"features_extractor_class": SharedCnn if case["convolutions"] else SharedMlp, "net_arch": []}
    options |= {"features_extractor_kwargs": extractor} | (
        {"lstm_hidden_size": case["units"]} if case["units"] else {}
    )
    return options | ({"shared_lstm": True, "enable_critic_lstm": False} if learner is RecurrentPPO else {})


@contextlib.contextmanager
def jax_arm(python: str, name: str, cores: int) -> Iterator[Arm]:
    command = [python, Path(__file__).with_name("jax_ppo.py"), name, f"--cores={cores}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def arm(seed: int) -> Result:
            print(seed, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        arm(0)  # compiles, and warms up
        yield arm


def operations(case) -> int:
    """Floating-point operations in the matrix products of one step: acting once, and training each epoch."""
    (size, *sides), layers = case["observation"], []
    for maps, kernel, stride in case["convolutions"]:
        sides = [(side - kernel) // stride + 1 for side in sides]
        layers.append(math.prod(sides) * kernel * kernel * size * maps)
        size = maps
    size *= math.prod(sides)
    for width in case["layers"]:
        layers.append(size * width)
        size = width
    if units := case["units"]:
        layers.append((size + units) * 4 * units)
        size = units
    forward = 2 * (sum(layers) + size * (case["actions"] + 1))
    return forward + case["n_epochs"] * (3 * forward - 2 * layers[0])  # the input needs no slopes


def _multiply_in_registers(e, cells, count):
    totals = e.accumulators([e.load(e.at(cells, row, LANES)) for row in range(12)])
    left, right = e.load(e.at(cells, 12, LANES)), e.load(e.at(cells, 13, LANES))
    with e.loop(count):
        for total in totals:
            e.accumulate(total, left, right)
    for row, total in enumerate(totals):
        e.store(e.builder.load(total), e.at(cells, row, LANES))


_in_registers = as_intrinsic(_multiply_in_registers)


@numba.njit
def _spin(cells, count):
    _in_registers(((cells, 0), count))


def peak_rate() -> float:
    """Operations a second of one core that does nothing but fused multiply-adds: the best of some tries."""
    cells, count, seconds = np.zeros(14 * LANES, np.float32), 10**7, []
    for _ in range(6):
        start = time.process_time()
        _spin(cells, count)
        seconds.append(time.process_time() - start)
    return count * 12 * 2 * LANES / min(seconds)


def race(title: str, arms: dict[str, Arm], seeds: int, clock: str) -> None:
    rounds = [{name: arm(seed) for name, arm in arms.items()} for seed in range(seeds)]
    speeds = {name: sorted(each[name]["steps"] / each[name][clock] for each in rounds) for name in arms}
    ours = statistics.median(next(iter(speeds.values())))
    print(
        f"\n{title}\n{'':30}{'steps/s':>10}{'range':>24}{'currl is':>10}{'last return':>13}{'updating':>10}"
    )
    for name, each in speeds.items():
        speed, spread = statistics.median(each), f"{each[0]:,.0f} to {each[-1]:,.0f}"
        last_return, updating = (
            statistics.median(results[name].get(key, math.nan) for results in rounds)
            for key in ("return", "updating")
        )
        row = f"{name:30}{speed:>10,.0f}{spread:>24}{ours / speed:>9.2f}×{last_return:>13.2f}"
        print(row if math.isnan(updating) else f"{row}{updating:>10.0%}", flush=True)


def cheap_env(case):
    return partial(PictureGame, case) if case["convolutions"] else partial(CompiledCartPole, case["n_envs"])


def against_jax(arguments) -> None:
    peak = peak_rate()
    print(f"One core's peak is {peak / 1e9:.0f} GFLOP/s.")
    for name in arguments.only or CASES:
        case = CASES[name]
        arms = {"currl": partial(train, PPO, case, cheap_env(case))}
        if not case["convolutions"]:
            numpy_env = partial(
                gymnasium.make_vec, "CartPole-v1", case["n_envs"], vectorization_mode="vector_entry_point"
            )
            arms["currl, Gymnasium's NumPy step"] = partial(train, PPO, case, numpy_env)
        with contextlib.ExitStack() as stack:
            if arguments.jax_python:
                arms["JAX"] = stack.enter_context(jax_arm(arguments.jax_python, name, arguments.cores))
            limit = arguments.cores * peak / operations(case)
            race(
                f"{name}: {operations(case):,} operations a step, so at most {limit:,.0f} steps/s",
                arms,
                arguments.seeds,
                "seconds",
            )


def key_door_light():
    teacher = currl.make_teacher("uniform", gymnasium.make(KEY_DOOR_LIGHT).unwrapped.task_space, seed=0)
    return currl.make_vec_env(KEY_DOOR_LIGHT, teacher, 256)


def against_sb3(arguments) -> None:
    dense, lstm, small, nature = CASES.values()
    dummy, eight = partial(make_vec_env, KEY_DOOR_LIGHT, 256), partial(make_vec_env, "CartPole-v1", 8)
    # By name: the case, its environment, and the share of its steps that currl and SB3 are timed on.
    races = {
        "batched": (dense, key_door_light, 1, 0.1),
        "DummyVecEnv": (dense, dummy, 0.1, 0.05),
        "defaults": (STOCK_DENSE, eight, 0.03, 0.002),
        "lstm": (lstm, key_door_light, 0.5, 0.1),
        "lstm-256": (lstm | {"units": 256}, key_door_light, 0.06, 0.03),
        "lstm-defaults": (STOCK_LSTM, eight, 0.04, 0.004),
        "small-cnn": (small, lambda: vector_adapter(PictureGame(small)), 1, 0.2),
        "nature-cnn": (nature, lambda: vector_adapter(PictureGame(nature)), 1, 1),
    }
    for name in arguments.only or races:
        case, make_env, ours, theirs = races[name]
        stock = RecurrentPPO if case["units"] else stable_baselines3.PPO
        arms = {"currl": partial(train, PPO, case, make_env, share=ours)}
        race(
            name,
            arms | {"SB3": partial(train, stock, case, make_env, share=theirs)},
            arguments.seeds,
            "cpu_seconds",
        )


def against_one_thread(arguments) -> None:
    """What helper threads gain, or lose, while other processes keep some of the cores busy."""
    eight = partial(make_vec_env, "CartPole-v1", 8)
    races = {name: (case, cheap_env(case), 0.4) for name, case in list(CASES.items())[:3]}
    races |= {
        f"minibatches of {size}": (STOCK_DENSE | {"batch_size": size}, eight, 0.016) for size in (64, 256)
    }
    print(f"{arguments.cores} threads against one, with this many busy rivals:", *range(arguments.cores + 1))
    for name in arguments.only or races:
        case, make_env, share = races[name]
        gains = []
        for count in range(arguments.cores + 1):
            with rivals(count):
                seconds = np.zeros((arguments.seeds, 2))
                for seed, (arm, threads) in product(range(arguments.seeds), enumerate((1, arguments.cores))):
                    with kernel_threads(threads):
                        seconds[seed, arm] = train(PPO, case, make_env, seed, share)["seconds"]
            gains.append(np.median(seconds[:, 0] / seconds[:, 1]))
        print(f"{name:24}", *(f"{gain:6.2f}×" for gain in gains), flush=True)


@contextlib.contextmanager
def rivals(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


RACES = {"jax": against_jax, "sb3": against_sb3, "threads": against_one_thread}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=RACES)
    parser.add_argument("--only", type=lambda names: names.split(","), help="some of the races, by name")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--jax-python", help="an interpreter with jax, optax and gymnax")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-arguments.cores :])
    torch.set_num_threads(arguments.cores)
    RACES[arguments.peer](arguments)


if __name__ == "__main__":
    main()
