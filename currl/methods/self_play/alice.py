"""Alice: a PPO policy of her own with a STOP action, rewarded once Bob has played."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger

from currl.agents import PPO, SharedMlp, kernels
from currl.batched import Observations
from currl.envs.arena import Arena
from currl.errors import CurrlError, check_integer, check_number
from currl.state import Stateful
from currl.wrappers.global_randomness import own_randomness

_FIRST_STEPS_SHARE = 1 / 8  # of a game's steps
_LONGEST_PAYING_SHARE = 0.45  # from a half on, Bob cannot take longer than she did
_MINIBATCHES = 8


class Alice(Stateful):
    """Her steps wait until `reward` names their game, and `learn` then trains on them, undiscounted.

    Untrained, she acts at random and stops after `first_steps` on average (default: an eighth of the game).
    """

    state_fields = ("rng", "policy", "optimizer", "_waiting", "_rewards")

    def __init__(
        self,
        arena: Arena,
        seed: int,
        learns: bool,
        *,
        layers: Sequence[int] = (64, 64),
        learning_rate: float = 3e-3,
        ent_coef: float = 0.015,
        gae_lambda: float = 0.95,
        n_epochs: int = 4,
        first_steps: float | None = None,
    ) -> None:
        self.learns = learns
        self._longest_paying = _LONGEST_PAYING_SHARE * arena.max_steps
        self.rng = np.random.default_rng(seed)
        self._env_actions, self._has_stop = arena.action_space, arena.has_stop
        trunk = {"features_extractor_class": SharedMlp, "features_extractor_kwargs": {"layers": layers}}
        self._model = model = PPO(
            "MlpPolicy",
            None,  # type: ignore[arg-type]
            learning_rate=check_number("Alice's learning_rate", learning_rate, 0),
            ent_coef=check_number("Alice's ent_coef", ent_coef, 0),
            gae_lambda=check_number("Alice's gae_lambda", gae_lambda, 0, 1),
            n_epochs=check_integer("Alice's n_epochs", n_epochs, 1),
            policy_kwargs={"net_arch": [], **trunk},
            device="cpu",
            _init_setup_model=False,
        )
        model.observation_space = spaces.flatten_space(arena.observation_space)
        model.action_space, model.n_envs, model.n_steps = self._action_space(), 1, 1
        with own_randomness(seed):
            model._setup_model()
        model.set_logger(Logger(None, []))
        self.policy, self.optimizer = model.policy, model.policy.optimizer
        if first_steps is None:
            first_steps = max(arena.max_steps * _FIRST_STEPS_SHARE, 2)
        self._act_at_random(1 / check_number("Alice's first_steps", first_steps, 1.01))
        self._waiting: list[list[np.ndarray]] = []  # a step each: games, observations, and her decision
        self._rewards: list[tuple[np.ndarray, np.ndarray]] = []  # games, rewards

    def _action_space(self) -> spaces.Space:
        """STOP is the last choice, or one more real number that is above 0."""
        actions = self._env_actions
        if isinstance(actions, spaces.Discrete):
            return spaces.Discrete(int(actions.n) + (not self._has_stop))
        if isinstance(actions, spaces.Box) and actions.is_bounded():
            return spaces.Box(-1, 1, (math.prod(actions.shape) + 1,))
        raise CurrlError(
            f"Self-play needs Discrete or bounded Box actions, not {actions}. Convert them in a wrapper."
        )

    @torch.no_grad()
    def _act_at_random(self, stop_chance: float) -> None:
        head: Any = self.policy.action_net
        head.weight.zero_()
        self.policy.value_net.weight.zero_()  # or random values would steer her until the first reward
        if isinstance(self._env_actions, spaces.Box):
            head.bias[-1] = NormalDist().inv_cdf(stop_chance)
        else:
            head.bias[-1] = math.log((len(head.bias) - 1) * stop_chance / (1 - stop_chance))

    def prepare(self) -> None:
        """Call before a run of `act`, since loading a state may have replaced her tensors."""
        self._engine = self._model.engine

    def act(self, games: np.ndarray, observations: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Which of `games` (their ids) she carries on with, and her actions in those."""
        if isinstance(observations, dict):
            observations = np.concatenate(list(observations.values()), axis=1)
        decision = self._engine.act(observations, self.rng)
        if self.learns:
            self._waiting.append([games, observations, *decision])
        space: Any = self._env_actions
        if isinstance(space, spaces.Discrete):
            goes_on = decision[0] < self._model.action_space.n - 1  # type: ignore[attr-defined]
            return goes_on, decision[0][goes_on] + space.start
        goes_on = decision[0][:, -1] <= 0
        unit = decision[0][goes_on, :-1].clip(-1, 1).reshape(-1, *space.shape)
        actions = space.low + (unit + 1) / 2 * (space.high - space.low)
        return goes_on, actions.astype(space.dtype).clip(space.low, space.high)

    def reward(self, games: np.ndarray, rewards: np.ndarray) -> None:
        if self.learns and len(games):
            self._rewards.append((games, rewards))

    def forget(self, games: np.ndarray) -> None:
        """Drop games that Bob will never finish."""
        self._waiting = [[part[~np.isin(step[0], games)] for part in step] for step in self._waiting]

    def learn(self) -> None:
        if not self._rewards:
            return
        rewarded, rewards = map(np.concatenate, zip(*self._rewards, strict=True))
        steps = [np.concatenate(part) for part in zip(*self._waiting, strict=True)]
        ready = np.isin(steps[0], rewarded)
        self._waiting, self._rewards = [[part[~ready] for part in steps]], []
        order = np.flatnonzero(ready)
        order = order[np.argsort(steps[0][order], kind="stable")]  # game by game, each in its own order
        # With no reward at all, only the entropy bonus acts. It makes her stop sooner, which helps only
        # when her games are too long to pay.
        too_long = len(order) > self._longest_paying * len(rewarded)
        if (rewards.any() or too_long) and len(order) >= 2 * _MINIBATCHES:
            self._update(*(part[order] for part in steps), rewards[np.argsort(rewarded)])

    def _update(self, games: np.ndarray, observations: np.ndarray, *decision_and_rewards: np.ndarray) -> None:
        """The steps become the rollout of one environment, with a reward at the end of each game."""
        actions, values, log_probs, rewards = decision_and_rewards
        model, n = self._model, len(games)
        buffer: Any = model.rollout_buffer
        firsts = np.r_[True, games[1:] != games[:-1]]
        buffer.buffer_size, buffer.full = n, True
        buffer.observations, buffer.actions = observations[:, None], actions.reshape(n, 1, -1)
        buffer.values, buffer.log_probs = values[:, None], log_probs[:, None]
        buffer.rewards, buffer.advantages = np.zeros((2, n, 1), np.float32)
        buffer.rewards[np.roll(firsts, -1), 0] = rewards
        rollout = buffer.rewards, buffer.values, firsts.astype(np.float32)[:, None]
        ended = np.zeros(1, np.float32), np.ones(1, np.float32)
        kernels.estimate_advantages(*rollout, *ended, 1.0, model.gae_lambda, buffer.advantages)
        buffer.returns = buffer.advantages + buffer.values
        model.batch_size = -(-n // _MINIBATCHES)
        model.engine.update(model, buffer, np.ones((n, 1), bool))
