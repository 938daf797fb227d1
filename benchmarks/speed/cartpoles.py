"""CartPoles that take random actions: close to the worst case for a wrapper, and all that the peer needs."""

import itertools

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor

import currl

# Near CartPole's defaults: gentler tasks would make episodes longer, and flatter the teacher.
SPACE = currl.TaskSpace(gravity=currl.Float(9.3, 10.3), force_mag=currl.Float(9.5, 10.5))
WARM_UP_STEPS = 30_000  # a teacher fits more often at first


def cartpole():
    return Monitor(gymnasium.make("CartPole-v1"))


def stepper(env, warm_up_steps=WARM_UP_STEPS):
    """A function that steps a vector environment once."""
    actions = itertools.cycle(np.random.default_rng(0).integers(2, size=(997, env.num_envs)))
    env.reset()
    for _ in range(warm_up_steps // env.num_envs):
        env.step(next(actions))
    return lambda: env.step(next(actions))
