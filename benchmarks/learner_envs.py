"""The environments of `jax_ppo.py` for currl and SB3: as cheap as JAX's, so that the learners are timed."""

import math

import numba
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import VectorEnv
from learner_cases import PICTURE_STEPS, pictures


class CompiledCartPole(CartPoleVectorEnv):
    """Gymnasium's vector CartPole, with its step in numba."""

    def reset(self, *, seed=None, options=None):
        _seed(seed or 0)
        return super().reset(seed=seed, options=options)

    def step(self, actions):
        n = self.num_envs
        results = np.empty((n, 4), np.float32), np.empty(n, np.float32), np.empty(n, bool), np.empty(n, bool)
        _step(self.state, self.steps, self.prev_done, actions, *results)
        return *results, {}


@numba.njit(cache=True)
def _seed(seed):
    np.random.seed(seed)


@numba.njit(cache=True)
def _step(state, steps, ended, actions, observations, rewards, terminated, truncated):
    for i in range(len(actions)):
        x, speed, angle, spin = state[0, i], state[1, i], state[2, i], state[3, i]
        sin, cos = math.sin(angle), math.cos(angle)
        push = ((10.0 if actions[i] else -10.0) + 0.05 * spin**2 * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        state[0, i], state[1, i] = x + 0.02 * speed, speed + 0.02 * (push - 0.05 * turn * cos / 1.1)
        state[2, i], state[3, i] = angle + 0.02 * spin, spin + 0.02 * turn
        steps[i], rewards[i] = (0, 0.0) if ended[i] else (steps[i] + 1, 1.0)
        for field in range(4):
            if ended[i]:
                state[field, i] = np.random.uniform(-0.05, 0.05)
            observations[i, field] = state[field, i]
        terminated[i] = abs(state[0, i]) > 2.4 or abs(state[2, i]) > math.radians(12)
        truncated[i] = steps[i] >= 500
        ended[i] = terminated[i] or truncated[i]


class PictureGame(VectorEnv):
    """Shows one of a few pictures, and pays 1 for the action of that picture."""

    metadata = {"autoreset_mode": "SameStep"}  # noqa: RUF012 - as Gymnasium declares it

    def __init__(self, case):
        self.num_envs, self._bank = case["n_envs"], pictures(case)
        self.single_observation_space = spaces.Box(0, 255, case["observation"], np.uint8)
        self.single_action_space = spaces.Discrete(case["actions"])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = 0
        return self._show(), {}

    def step(self, actions):
        rewards, self._time = (actions == self._shown).astype(np.float32), (self._time + 1) % PICTURE_STEPS
        ends, observations = np.full(self.num_envs, self._time == 0), self._show()
        return (
            observations,
            rewards,
            ends,
            np.zeros_like(ends),
            {} if self._time else {"final_obs": observations},
        )

    def _show(self):
        self._shown = self.np_random.integers(len(self._bank), size=self.num_envs)
        return self._bank[self._shown]
