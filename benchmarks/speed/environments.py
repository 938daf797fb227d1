"""Each built-in environment under random actions: single, batched under a teacher, and its kernels alone."""

import itertools

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space

import currl
from benchmarks.speed.clock import forked, in_turns
from benchmarks.speed.problems import environment_problems
from benchmarks.speed.report import require
from currl.envs import make_batched
from currl.experiments.problems import PROBLEMS

SIZES = (16, 160, 1600)  # environments
TURN_SECONDS = 0.03


def random_actions(space, n_envs):
    space = batch_space(space, n_envs)
    space.seed(0)
    return itertools.cycle([space.sample() for _ in range(211)])


def single_stepper(env):
    actions = random_actions(env.action_space, 1)
    env.reset(seed=0)

    def step():
        _, _, terminated, truncated, _ = env.step(next(actions)[0])
        if terminated or truncated:
            env.reset()

    return step


def single(problem):
    teacher = currl.make_teacher("uniform", problem.space, seed=0)
    return single_stepper(currl.TeacherEnv(problem.env, teacher, env_kwargs=problem.env_kwargs))


def taught(problem, n_envs):
    teacher = currl.make_teacher("uniform", problem.space, seed=0)
    env = currl.make_vec_env(problem.env, teacher, n_envs, seed=0, env_kwargs=problem.env_kwargs)
    actions = random_actions(env.action_space, n_envs)
    env.reset()
    return lambda: env.step(next(actions))


def alone(problem, n_envs):
    """Each row plays one task over and over, with no teacher, scores or copies."""
    batch, tasks = make_batched(problem.env, n_envs, **problem.env_kwargs), problem.space.sample(n_envs, 0)
    actions = random_actions(batch.action_space, n_envs)
    batch.seed(0)
    batch.reset(np.arange(n_envs), tasks)

    def step():
        _, terminated, truncated = batch.step(next(actions))
        if len(rows := (terminated | truncated).nonzero()[0]):
            batch.reset(rows, tasks[rows])

    return step


def step_seconds(name, seconds):
    problem = PROBLEMS[name]
    steps = [single(problem), *(taught(problem, n_envs) for n_envs in SIZES), alone(problem, SIZES[-1])]
    return np.divide(in_turns(steps, seconds), (1, *SIZES, SIZES[-1])).tolist()


def measure(report):
    names = environment_problems()
    built_in = [name for name in gymnasium.registry if name.startswith("currl/")]
    require("environment", built_in, [PROBLEMS[name].env for name in names])
    heads = [f"`make_vec_env`, {n_envs:,}" for n_envs in SIZES]
    heads = "`TeacherEnv`", *heads, f"Batch alone, {SIZES[-1]:,}", "Growth", "Peak MB"
    report.table("Nanoseconds a step, with uniform tasks", "Environment", *heads)
    for name in report.chosen(names):
        single(PROBLEMS[name])()  # loads the kernels
        row, megabytes = forked(step_seconds, name, TURN_SECONDS * report.effort)
        report.row(
            f"`{name}`", *(1e9 * each for each in row), report.growth(f"`{name}`", row[1:-1]), megabytes
        )
