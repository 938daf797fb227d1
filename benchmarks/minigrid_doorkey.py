"""Training time to 90% on MiniGrid-DoorKey-8x8: currl's teachers against stock SB3 with Syllabus.

    taskset -c 0 python benchmarks/minigrid_doorkey.py --syllabus-python PEERS/bin/python [--tune]

Every arm sees the same one-hot partial view, and is judged off the clock by the same 200 episodes with
sampled actions. Syllabus's curriculum is called directly, which spares it its queues and its thread.
"""

import argparse
import dataclasses
import runpy
from functools import partial

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv
from time_to_solve import ENVS, Stopwatch, candidates, peer, race, serve, tune

from currl.agents import SharedMlp
from currl.wrappers.checkpoint import BetweenRollouts

EXAMPLE = runpy.run_path(str(ENVS / "minigrid_doorkey.py"))
PROBLEM, PLAIN, FAST = EXAMPLE["problem"], EXAMPLE["DoorKey"], EXAMPLE["FastDoorKey"]
CHOICES = {
    "n_envs": [16, 32, 64],
    "rollout": [512, 1024, 2048],
    "minibatches": [2, 4, 8],
    "epochs": [2, 4, 8],
    "rate": [1e-3, 2e-3, 4e-3],
    "gamma": [0.9, 0.95, 0.99],
    "entropy": [0.003, 0.01, 0.03],
    "shared": [False, True],
    "sizes": [[5, 6, 7, 8], [5, 6, 8]],
    "promote": [0.7, 0.9],
}
# What --tune chose. No candidate solved "target" in its time, so that takes the more exploring settings.
_STAGED = dict(zip(CHOICES, (16, 2048, 2, 4, 4e-3, 0.95, 0.003, True, [5, 6, 7, 8], 0.9), strict=True))
_MIXED = dict(zip(CHOICES, (32, 1024, 8, 2, 1e-3, 0.95, 0.03, False, [5, 6, 7, 8], 0.7), strict=True))
TUNED = {"staged": _STAGED, "auto": _MIXED, "uniform": _MIXED, "target": _MIXED, "Syllabus": _STAGED}
LABELS = {name: f"currl, {name}" for name in TUNED} | {"Syllabus": "SB3 with Syllabus"}


class Judge:
    """Plays any policy of the same shape through currl's PPO, which is only the quickest way to run it."""

    def __init__(self, settings: dict) -> None:
        options = {**ppo_options(settings), "n_envs": 1, "n_steps": 2, "batch_size": 2, "normalize": "none"}
        self.training = dataclasses.replace(PROBLEM, learner_options=options).start(0)

    def passes(self, policy: torch.nn.Module) -> bool:
        self.training.model.policy.load_state_dict(policy.state_dict())
        # A failed episode takes 640 steps, so a few are played first.
        return all(self._score(n) >= bar for n, bar in ((4, 0.75), (32, 0.8), (200, PROBLEM.threshold)))

    def _score(self, episodes: int) -> float:
        return self.training.evaluate(PROBLEM.space.tasks([PROBLEM.target] * episodes), 10**9 + episodes)[
            0
        ].mean()


def next_check(steps: int) -> int:
    return steps + max(2048, steps // 10)


def ppo_options(settings: dict) -> dict:
    return {
        "n_steps": settings["rollout"] // settings["n_envs"],
        "batch_size": settings["rollout"] // settings["minibatches"],
        "n_epochs": settings["epochs"],
        "learning_rate": settings["rate"],
        "gamma": settings["gamma"],
        "ent_coef": settings["entropy"],
        "policy_kwargs": {"features_extractor_class": SharedMlp, "net_arch": []}
        if settings["shared"]
        else {},
    }


def train_currl(teacher: str, settings: dict, seed: int, max_seconds: float) -> dict:
    judge = Judge(settings)
    lessons = [{"size": size} for size in settings["sizes"]]
    training = dataclasses.replace(
        PROBLEM,
        env=PLAIN if settings.get("plain") else FAST,
        teacher=teacher,
        teacher_options={
            "staged": {"lessons": lessons, "promote_score": settings["promote"], "window_episodes": 30}
        },
        learner_options={**ppo_options(settings), "n_envs": settings["n_envs"], "normalize": "none"},
    ).start(seed)
    with Stopwatch(partial(judge.passes, training.model.policy), max_seconds, next_check) as watch:
        training.run(10**9, lambda: watch.check(training.steps))
    return watch.result


class FollowsCurriculum(gymnasium.Wrapper):
    def __init__(self, curriculum, make_env) -> None:
        self.curriculum, self.envs = curriculum, [make_env(size) for size in curriculum.task_space.tasks]
        super().__init__(self.envs[0])

    def reset(self, *, seed=None, options=None):
        for env in self.envs if seed is not None else ():
            env.np_random = np.random.default_rng([seed, env.width])
        (self.task,) = self.curriculum.sample()
        self.env = self.envs[self.task]
        return self.env.reset()

    def step(self, action):
        result = self.env.step(action)
        if result[2] or result[3]:
            success = float(result[1] > 0)  # the score that currl's teachers get
            self.curriculum.update_on_episode(success, self.env.step_count, self.task, success)
        return result


def train_syllabus(settings: dict, seed: int, max_seconds: float) -> dict:
    from syllabus.curricula import SequentialCurriculum
    from syllabus.task_space import DiscreteTaskSpace

    judge, sizes = Judge(settings), settings["sizes"]
    rules = [f"episode_return>={settings['promote']}&episodes>=30"] * (len(sizes) - 1)
    curriculum = SequentialCurriculum(
        sizes, rules, DiscreteTaskSpace(len(sizes), sizes), return_buffer_size=30
    )
    make_env = partial(FollowsCurriculum, curriculum, PLAIN if settings.get("plain") else FAST)
    env = DummyVecEnv([make_env] * settings["n_envs"])
    model = stable_baselines3.PPO("MlpPolicy", env, seed=1000 * seed, device="cpu", **ppo_options(settings))
    with Stopwatch(partial(judge.passes, model.policy), max_seconds, next_check) as watch:
        callback = BetweenRollouts()
        callback.pause = lambda: watch.check(model.num_timesteps)
        model.learn(10**9, callback, log_interval=None)
    return watch.result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--syllabus-python", help="an interpreter with syllabus-rl, minigrid and currl")
    parser.add_argument("--seeds", type=int, default=9)
    parser.add_argument("--tune", action="store_true", help="search for the settings instead of racing")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.serve:
        return serve(train_syllabus)
    if arguments.syllabus_python is None:
        parser.error("give --syllabus-python")

    with peer(arguments.syllabus_python, __file__) as syllabus:
        trials = {name: partial(train_currl, name) for name in ("staged", "auto", "uniform", "target")}
        trials["Syllabus"] = syllabus
        for trial in trials.values():
            trial(candidates(CHOICES, 1)[0], 0, 0.1)  # loads the kernels, and whatever torch imports late
        if arguments.tune:
            for name, trial in trials.items():
                tune(name, trial, candidates(CHOICES, 16), 3, 4)
            return None
        arms = {LABELS[name]: (trial, TUNED[name], 8) for name, trial in trials.items()}
        for name in ("staged", "Syllabus"):
            arms[f"{LABELS[name]}, MiniGrid's view"] = (trials[name], TUNED[name] | {"plain": True}, 20)
        return race(arms, arguments.seeds)


if __name__ == "__main__":
    main()
