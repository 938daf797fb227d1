"""What the compiled engines share: storage, Adam's state, the course of an update, and its logs.

Parameters, gradients and Adam's moments lie in one array, and torch's tensors are views of it, so either
side sees the other's changes. Loading a state can replace those tensors, so the views are checked before
each use, and whatever took their place is copied in.
"""

from __future__ import annotations

import functools
import math
from abc import abstractmethod
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn

from currl.agents.adam import EagerAdam
from currl.agents.engine import Decision, Engine, TorchEngine
from currl.agents.inspection import is_plain
from currl.agents.kernels import places as at
from currl.agents.kernels.advantages import fill_records
from currl.agents.kernels.team import gather_team
from currl.agents.threads import thread_count
from currl.batched import Observations
from currl.errors import CurrlError

_ADAM_VARIANTS = ("weight_decay", "amsgrad", "maximize", "capturable", "differentiable")

Epoch = tuple[np.ndarray, int]  # a row of statistics for each minibatch, and how the last one ended


class CompiledEngine(Engine):
    def __init__(self, policy: ActorCriticPolicy, parameters: list[nn.Parameter], layout: np.ndarray) -> None:
        super().__init__(policy)
        self._parameters = parameters
        self._offsets = [0, *accumulate(parameter.numel() for parameter in parameters)]
        self._storage = aligned_zeros(4, (self._offsets[-1] // 16 + 2) * 16)  # tiles overhang the end
        self._steps = np.zeros(len(parameters), np.float32)
        self._discrete = isinstance(policy.action_space, spaces.Discrete)
        self._action_size = int(layout[at.FIRST_OUTPUT]) - at.ACTION
        self._threads = 0
        self._sums = self._storage[:0], np.zeros((0, 0))
        self._modules = list(policy.modules())
        self._members = [each for module in self._modules for each in (module._modules, module._parameters)]
        self._wiring = self._current_wiring()
        self._wired = [list(members.values()) for members in self._members]  # keeps those ids taken

    @abstractmethod
    def _allocate(self) -> None:
        """Make a workspace for each of `_threads`."""

    @abstractmethod
    def _choose(self, observations: Observations, rng: np.random.Generator | None) -> Decision:
        """Without `rng`, only the values mean anything."""

    @abstractmethod
    def _epochs(
        self,
        model: Any,
        buffer: RolloutBuffer,
        mask: np.ndarray | None,
        records: np.ndarray,
        settings: np.ndarray,
    ) -> Iterator[Epoch]:
        """Train one more epoch for each item taken. `records` has a row for each step of the buffer."""

    def attach(self, policy: ActorCriticPolicy) -> bool:
        if policy is not self.policy or self._wiring != self._current_wiring():
            return False
        address = self._storage.ctypes.data
        for index, parameter in enumerate(self._parameters):
            if parameter.data_ptr() != address + 4 * self._offsets[index]:
                size = self._offsets[index + 1] - self._offsets[index]
                if not parameter.is_cpu or parameter.dtype != torch.float32 or parameter.numel() != size:
                    return False
                parameter.data = self._view(at.PARAMETERS, index).copy_(parameter.detach())
        if (threads := thread_count()) != self._threads:
            self._threads = threads
            self._allocate()
        return all(map(is_plain, self._modules))

    def act(self, observations: Observations, rng: np.random.Generator) -> Decision:
        return self._choose(observations, rng)

    def values(self, observations: Observations) -> np.ndarray:
        return self._choose(observations, None)[1]

    def update(self, model: stable_baselines3.PPO, buffer: RolloutBuffer, mask: np.ndarray | None) -> None:
        if not self._can_train(buffer):
            TorchEngine(self.policy).update(model, buffer, mask)
            return
        self._attach_optimizer()
        model._update_learning_rate(self.policy.optimizer)
        settings, size = self._settings(model), buffer.values.size
        records = np.empty((size, 4 + self._action_size), np.float32)
        fields = buffer.advantages, buffer.returns, buffer.values, buffer.log_probs
        counted = np.ones(size, bool) if mask is None else mask.ravel()
        explained = fill_records(
            *[np.ascontiguousarray(each, np.float32).reshape(size) for each in fields], counted, records
        )
        records[:, 4:] = buffer.actions.reshape(len(records), -1)
        done, epochs = [], self._epochs(model, buffer, mask, records, settings)
        for epoch, (statistics, ending) in zip(range(model.n_epochs), epochs, strict=False):
            if ending == at.NOT_FINITE:
                self._allocate()  # a NaN left in a spare place would spoil later gradients
                raise _not_finite("gradient", "rewards")
            done.append(statistics)
            model._n_updates += 1
            if ending == at.REACHED_MAX_KL:
                if model.verbose >= 1:
                    print(f"Stopped in epoch {epoch}: the KL divergence is {statistics[-1, at.KL]:.2f}")
                break
        self._log(model, done, settings, explained)

    def _team(self, pieces: int) -> tuple[int, int]:
        return gather_team(max(min(self._threads, pieces), 1))

    def _blank_choices(self, n: int, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        """What `kernels.distributions.draw` fills."""
        draw = np.zeros if rng is None else rng.random if self._discrete else rng.standard_normal
        return draw((n, self._action_size), np.float32), np.empty((2, n), np.float32)

    def _decision(self, choices: tuple[np.ndarray, np.ndarray], finite: int) -> Decision:
        if not finite:
            self._allocate()
            raise _not_finite("output", "observations, and that they lie in the observation space")
        actions, results = choices
        if self._discrete:
            return actions.ravel().astype(np.int64), results[0], results[1]
        return actions.reshape(-1, *self.policy.action_space.shape or ()), results[0], results[1]

    def _partial_sums(self, pieces: int) -> tuple[np.ndarray, np.ndarray]:
        """A gradient and a tally for each piece of a minibatch. Those that nobody touches take no memory."""
        if len(self._sums[0]) < pieces:
            tallies = np.zeros((pieces, at.STATISTICS + self._action_size))
            self._sums = aligned_zeros(pieces, self._storage.shape[1]), tallies
        return self._sums[0][:pieces], self._sums[1][:pieces]

    def _matrix(self, parts: list[np.ndarray], batch_axes: int, width: int, dtype: type) -> np.ndarray:
        """Parts of observations side by side, one observation a row, with categories still as numbers."""
        table: np.ndarray
        if len(parts) > 1:
            table = np.concatenate(
                [_as_rows(each, batch_axes) for each in parts], 1, dtype=dtype, casting="unsafe"
            )
        else:
            table = _as_rows(parts[0], batch_axes)
        if table.shape[1] != width:
            raise CurrlError(
                f"Each observation has {table.shape[1]} numbers, but the policy takes {width}. "
                f"Pass a batch from {self.policy.observation_space}, one a row."
            )
        return np.ascontiguousarray(table, dtype)

    def _current_wiring(self) -> list[int]:
        return [id(member) for members in self._members for member in members.values()]

    def _view(self, part: int, index: int) -> torch.Tensor:
        flat = self._storage[part, self._offsets[index] : self._offsets[index + 1]]
        return torch.from_numpy(flat.reshape(self._parameters[index].shape))

    def _can_train(self, buffer: RolloutBuffer) -> bool:
        """Whether the update is plain Adam on every parameter, from one of SB3's own buffers."""
        optimizer, parameters = self.policy.optimizer, self._parameters
        group = optimizer.param_groups[0]
        return (
            type(buffer) in (RolloutBuffer, DictRolloutBuffer)
            and not buffer.generator_ready
            and type(optimizer) in (torch.optim.Adam, EagerAdam)
            and len(optimizer.param_groups) == 1
            and not (optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
            and not any(group.get(variant) for variant in _ADAM_VARIANTS)
            and set(map(id, group["params"])) == set(map(id, parameters))
            and all(parameter.requires_grad and not parameter._backward_hooks for parameter in parameters)
            # A layer that was frozen for a while has taken fewer steps.
            and len({float(optimizer.state.get(each, {}).get("step", 0)) for each in parameters}) == 1
        )

    def _attach_optimizer(self) -> None:
        address, stride = self._storage.ctypes.data, self._storage.strides[0]
        steps_address = self._steps.ctypes.data
        for index, parameter in enumerate(self._parameters):
            state, start = self.policy.optimizer.state[parameter], address + 4 * self._offsets[index]
            if "step" not in state or state["step"].data_ptr() != steps_address + 4 * index:
                self._steps[index] = float(state.get("step", 0))
                state["step"] = torch.from_numpy(self._steps[index, ...])
            for name, part in (("exp_avg", at.MEAN), ("exp_avg_sq", at.SQUARE)):
                if name not in state:
                    state[name] = self._view(part, index).zero_()
                elif state[name].data_ptr() != start + part * stride:
                    state[name] = self._view(part, index).copy_(state[name])
            if parameter.grad is None or parameter.grad.data_ptr() != start + at.GRADIENT * stride:
                parameter.grad = self._view(at.GRADIENT, index)

    def _settings(self, model: Any) -> np.ndarray:
        """In the order that `places` names them."""
        progress, group = model._current_progress_remaining, self.policy.optimizer.param_groups[0]
        value_clip = math.inf if model.clip_range_vf is None else model.clip_range_vf(progress)
        max_kl = math.inf if model.target_kl is None else 1.5 * model.target_kl
        loss = (
            model.clip_range(progress),
            value_clip,
            model.ent_coef,
            model.vf_coef,
            model.normalize_advantage,
        )
        return np.array(
            [*loss, max_kl, model.max_grad_norm, group["lr"], *group["betas"], group["eps"]], float
        )

    def _log(self, model: Any, epochs: list[np.ndarray], settings: np.ndarray, explained: float) -> None:
        means, last = np.concatenate(epochs).mean(axis=0), epochs[-1][-1]
        penalties = model.ent_coef * last[at.ENTROPY_LOSS] + model.vf_coef * last[at.VALUE_LOSS]
        record = model.logger.record
        record("train/entropy_loss", means[at.ENTROPY_LOSS])
        record("train/policy_gradient_loss", means[at.POLICY_LOSS])
        record("train/value_loss", means[at.VALUE_LOSS])
        record("train/approx_kl", epochs[-1][:, at.KL].mean())
        record("train/clip_fraction", means[at.CLIP_FRACTION])
        record("train/loss", last[at.POLICY_LOSS] + penalties)
        record("train/explained_variance", explained)
        if not self._discrete:
            record("train/std", float(np.exp(self.policy.log_std.detach().numpy()).mean()))
        record("train/n_updates", model._n_updates, exclude="tensorboard")
        record("train/clip_range", settings[at.CLIP])
        if model.clip_range_vf is not None:
            record("train/clip_range_vf", settings[at.VALUE_CLIP])


def shuffled(buffer: RolloutBuffer, mask: np.ndarray | None) -> Iterator[np.ndarray]:
    """The rows of the steps in `mask`, in a new order each time, and in SB3's for the same seed."""
    rows = _by_environment(*buffer.values.shape)
    rows = rows if mask is None else rows[mask.T.ravel()]
    while True:
        yield np.random.permutation(rows)


@functools.lru_cache(maxsize=2)
def _by_environment(n_steps: int, n_envs: int) -> np.ndarray:
    return np.arange(n_steps * n_envs, dtype=np.uint64).reshape(n_steps, n_envs).T.ravel()


def _not_finite(what: str, suspects: str) -> CurrlError:
    return CurrlError(
        f"The policy's {what} is NaN or infinite. Check the environment's {suspects}; "
        "if those are sound, lower the learning rate."
    )


def _as_rows(array: np.ndarray, batch_axes: int) -> np.ndarray:
    if array.ndim == 2 and batch_axes == 1:
        return array
    return array.reshape(math.prod(array.shape[:batch_axes]), math.prod(array.shape[batch_axes:]))


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line."""
    size = math.prod(shape)
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)
