"""Training time to 99% on the last of three FrozenLake maps: currl against RLlib's PPO.

    taskset -c 0 python benchmarks/frozen_lake.py --rllib-python PEERS/bin/python [--tune]

Both move on to the next map at 99%. After each update, and off the clock, the chance that the policy's
sampled actions reach the last goal is computed exactly. RLlib runs in one process and starts no cluster.
"""

import argparse
import dataclasses
import os
import runpy
from functools import cache, partial

import gymnasium
import numpy as np
import torch
from time_to_solve import ENVS, Stopwatch, candidates, peer, race, serve, tune

THRESHOLD = 0.99
CHOICES = {
    "n_envs": [16, 64],
    "rollout": [512, 1024, 2048],
    "minibatches": [1, 2, 4],
    "epochs": [2, 4, 8],
    "rate": [1e-3, 3e-3, 1e-2],
    "gamma": [0.9, 0.99],
    "entropy": [0.0, 0.01, 0.03],
}
# What --tune chose, for currl and for RLlib alike.
TUNED = {
    "n_envs": 16,
    "rollout": 512,
    "minibatches": 4,
    "epochs": 8,
    "rate": 3e-3,
    "gamma": 0.9,
    "entropy": 0.01,
}


def success_chance(probabilities: np.ndarray, lake: list[str], max_steps: int) -> float:
    """`probabilities` is (cells, actions)."""
    moves = gymnasium.make("FrozenLake-v1", desc=lake, is_slippery=False).unwrapped.P
    outcomes = np.array([[actions[0][1:] for actions in cell.values()] for cell in moves.values()], float)
    following, reward, ended = outcomes.transpose(2, 0, 1)
    chance = np.zeros(len(moves))
    for _ in range(max_steps):
        chance = (probabilities * (reward + (1 - ended) * chance[following.astype(int)])).sum(axis=1)
    return chance[0]


@cache
def example() -> dict:
    return runpy.run_path(str(ENVS / "frozen_lake.py"))


def train_currl(teacher: str, settings: dict, seed: int, max_seconds: float) -> dict:
    options = {
        "n_envs": settings["n_envs"],
        "n_steps": settings["rollout"] // settings["n_envs"],
        "batch_size": settings["rollout"] // settings["minibatches"],
        "n_epochs": settings["epochs"],
        "learning_rate": settings["rate"],
        "gamma": settings["gamma"],
        "ent_coef": settings["entropy"],
        "normalize": "none",
    }
    training = dataclasses.replace(example()["problem"], teacher=teacher, learner_options=options).start(seed)

    @torch.no_grad()
    def is_solved() -> bool:
        probabilities = training.model.policy.get_distribution(torch.arange(64)).distribution.probs.numpy()
        return success_chance(probabilities, example()["lake_map"](2), example()["MAX_STEPS"]) >= THRESHOLD

    with Stopwatch(is_solved, max_seconds) as watch:
        training.run(10**9, lambda: watch.check(training.steps))
    return watch.result


def train_rllib(settings: dict, seed: int, max_seconds: float) -> dict:
    """With only "maps" and "max_steps", the settings are those of RLlib's own curriculum example."""
    # No cluster, no address but loopback, and no usage reports.
    os.environ.update(
        RAY_ENABLE_AUTO_CONNECT="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"
    )
    import ray
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.connectors.env_to_module import FlattenObservations
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    ray.put = lambda value: value  # RLlib stores its config for remote runners, which would start a cluster
    maps, max_steps, level = settings["maps"], settings["max_steps"], 0

    def promote(*, algorithm, result, **_) -> None:
        nonlocal level
        mean = result["env_runners"].get("episode_return_mean", np.nan)
        # The example also goes back to the first map when nothing succeeds.
        wanted = min(level + 1, 2) if mean > THRESHOLD else 0 if mean == 0 else level
        if wanted != level:
            level, runner = wanted, algorithm.env_runner
            runner.config.environment(env_config={"desc": maps[level]})
            runner.make_env()

    lake = {"desc": maps[0], "is_slippery": False, "max_episode_steps": max_steps}
    config = PPOConfig().environment("FrozenLake-v1", env_config=lake).callbacks(on_train_result=promote)
    config.debugging(seed=seed, log_level="ERROR", log_sys_usage=False)
    config.env_runners(
        num_env_runners=0,
        num_envs_per_env_runner=settings.get("n_envs", 5),
        env_to_module_connector=lambda *_: FlattenObservations(),
    )
    if "rate" in settings:  # the same network and loss as currl's
        config.rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[64, 64], vf_share_layers=False))
        config.training(
            train_batch_size_per_learner=settings["rollout"],
            minibatch_size=settings["rollout"] // settings["minibatches"],
            num_epochs=settings["epochs"],
            lr=settings["rate"],
            gamma=settings["gamma"],
            entropy_coeff=settings["entropy"],
            **{
                "lambda_": 0.95,
                "clip_param": 0.2,
                "vf_loss_coeff": 0.5,
                "use_kl_loss": False,
                "grad_clip": 0.5,
            },
        )
    else:
        config.rl_module(model_config=DefaultModelConfig(vf_share_layers=True))
        config.training(num_epochs=6, vf_loss_coeff=0.01, lr=2e-4)
    algorithm = config.build_algo()

    def is_solved() -> bool:
        logits = algorithm.get_module().forward_inference({"obs": torch.eye(64)})["action_dist_inputs"]
        return success_chance(logits.detach().softmax(1).numpy(), maps[2], max_steps) >= THRESHOLD

    with Stopwatch(is_solved, max_seconds) as watch:
        while True:
            watch.check(int(algorithm.train()["num_env_steps_sampled_lifetime"]))
    algorithm.stop()
    return watch.result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rllib-python", help="an interpreter with ray[rllib] and torch")
    parser.add_argument("--seeds", type=int, default=9)
    parser.add_argument("--example-seeds", type=int, default=1, help="for RLlib's example, a minute each")
    parser.add_argument("--tune", action="store_true", help="search for the settings instead of racing")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.serve:
        return serve(train_rllib)
    if arguments.rllib_python is None:
        parser.error("give --rllib-python")

    task = {"maps": [example()["lake_map"](level) for level in range(3)], "max_steps": example()["MAX_STEPS"]}
    with peer(arguments.rllib_python, __file__) as remote:

        def rllib(settings: dict, seed: int, max_seconds: float) -> dict:
            return remote(settings | task, seed, max_seconds)

        staged = partial(train_currl, "staged")
        staged(candidates(CHOICES, 1)[0], 0, 0.1)  # loads the kernels
        if arguments.tune:
            for name, trial, max_seconds in (("currl", staged, 3), ("RLlib", rllib, 20)):
                tune(name, trial, candidates(CHOICES, 16), 3, max_seconds)
            return None
        arms = {
            "currl, staged": (staged, TUNED, 2),
            "RLlib, tuned": (rllib, TUNED, 20),
            **{
                f"currl, {name}": (partial(train_currl, name), TUNED, 2)
                for name in ("auto", "uniform", "target")
            },
        }
        race(arms, arguments.seeds)
        slow = {"currl, staged": arms["currl, staged"], "RLlib, its example's settings": (rllib, {}, 120)}
        return race(slow, arguments.example_seeds)


if __name__ == "__main__":
    main()
