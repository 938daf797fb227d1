"""The seam between the rollout loop and a network, and the engine that serves any SB3 policy."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import obs_as_tensor

from currl.batched import Observations, select_rows

Decision = tuple[np.ndarray, np.ndarray, np.ndarray]  # unclipped actions, (n,) values, (n,) log-probabilities


class Engine(ABC):
    """Runs and trains one policy. Whatever outlasts a rollout lives in the policy and its optimiser."""

    def __init__(self, policy: ActorCriticPolicy) -> None:
        self.policy = policy

    @abstractmethod
    def attach(self, policy: ActorCriticPolicy) -> bool:
        """Get ready to act as `policy` now stands, or return false if that takes a new engine."""

    @abstractmethod
    def act(self, observations: Observations, rng: np.random.Generator) -> Decision:
        """Sample for a rollout, from `rng` or from torch's global generator."""

    @abstractmethod
    def values(self, observations: Observations) -> np.ndarray: ...

    @abstractmethod
    def update(self, model: stable_baselines3.PPO, buffer: RolloutBuffer, mask: np.ndarray | None) -> None:
        """Train with the model's settings, on the steps in `mask` (n_steps, n_envs) or on all, and log."""

    def sample(self, observations: Observations, rng: np.random.Generator) -> np.ndarray:
        """Sample unclipped actions from `rng` alone."""
        return self.act(observations, rng)[0]

    def for_rollout(self, buffer: RolloutBuffer, model: Any) -> Actor:
        return Actor(self)

    def sample_with_memory(
        self, observations: Observations, memory: Any, starts: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        """`sample`, and the memory to pass in next time. The first memory is None."""
        return self.sample(observations, rng), None


class Actor:
    """An engine's part in one rollout. `rows` are environments, and `starts` flags those in a new episode."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def act(
        self, observations: Observations, rng: np.random.Generator, step: int, rows: Any, starts: np.ndarray
    ) -> Decision:
        return self._engine.act(observations, rng)

    def values_after(self, observations: Observations, steps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The values of the observations that followed those steps, in the same episodes."""
        return self._engine.values(observations)

    def finish(self, observations: Observations, starts: np.ndarray) -> np.ndarray:
        """The values of the observations that end the rollout."""
        return self._engine.values(observations)


class TorchEngine(Engine):
    """The policy's own forward pass, and SB3's own update."""

    def attach(self, policy: ActorCriticPolicy) -> bool:
        if policy.training:
            policy.set_training_mode(False)
        return policy is self.policy

    @torch.no_grad()
    def act(self, observations: Observations, rng: np.random.Generator) -> Decision:
        outputs = self.policy(obs_as_tensor(observations, self.policy.device))
        actions, values, log_probs = (output.cpu().numpy() for output in outputs)
        return actions, values.reshape(-1), log_probs.reshape(-1)

    @torch.no_grad()
    def values(self, observations: Observations) -> np.ndarray:
        return (
            self.policy.predict_values(obs_as_tensor(observations, self.policy.device)).cpu().numpy().ravel()
        )

    @torch.no_grad()
    def sample(self, observations: Observations, rng: np.random.Generator) -> np.ndarray:
        # torch.distributions takes no generator, so the global one is borrowed and put back.
        policy, device = self.policy, self.policy.device
        seed, on_cpu = int(rng.integers(2**63)), device.type == "cpu"
        rollout_distribution = policy.action_dist
        with torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
            torch.default_generator.manual_seed(seed)
            if not on_cpu:
                torch.get_device_module(device).manual_seed(seed)
            try:
                tensors = obs_as_tensor(observations, device)
                if policy.use_sde:  # fresh noise, in a copy, because a rollout may be under way
                    policy.action_dist = copy.copy(rollout_distribution)
                    policy.reset_noise(count_rows(tensors))
                return policy(tensors)[0].cpu().numpy()
            finally:
                policy.action_dist = rollout_distribution

    def update(self, model: stable_baselines3.PPO, buffer: RolloutBuffer, mask: np.ndarray | None) -> None:
        own = model.rollout_buffer, model.batch_size
        model.batch_size = minibatch_size(model.batch_size, buffer, mask)
        model.rollout_buffer = buffer if mask is None else _masked(buffer, mask)
        try:
            stable_baselines3.PPO.train(model)
        finally:
            model.rollout_buffer, model.batch_size = own


def count_rows(observations: Any) -> int:
    return len(next(iter(observations.values())) if isinstance(observations, dict) else observations)


def minibatch_size(wanted: int | None, buffer: RolloutBuffer, mask: np.ndarray | None) -> int:
    """A mask leaves any number of steps. They are split evenly, lest a few left over get a whole update."""
    steps = buffer.buffer_size * buffer.n_envs if mask is None else int(np.count_nonzero(mask))
    size = int(wanted or steps)
    return size if mask is None else math.ceil(steps / math.ceil(steps / size))


def _masked(buffer: RolloutBuffer, mask: np.ndarray) -> RolloutBuffer:
    """The steps in `mask`, in SB3's order, as a full buffer of one environment."""
    envs, steps = np.nonzero(mask.T)
    index = steps[:, None], envs[:, None]
    part = copy.copy(buffer)
    part.buffer_size, part.n_envs = len(steps), 1
    field: Any
    for name, field in vars(buffer).items():
        if name == "observations" or (isinstance(field, np.ndarray) and field.shape[:2] == mask.shape):
            setattr(part, name, select_rows(field, index))
    return part
