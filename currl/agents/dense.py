"""The tuned engine: dense policies on the CPU, without autograd.

Parameters, gradients and Adam's moments lie in one array, and torch's tensors are views of it, so either
side sees the other's changes. Loading a state can replace those tensors, so the views are checked before
each use, and whatever took their place is copied in.
"""

from __future__ import annotations

import math
from itertools import accumulate
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import explained_variance

from currl.agents import kernels, tiles
from currl.agents.adam import EagerAdam
from currl.agents.dense_plan import DensePlan, is_plain
from currl.agents.engine import Decision, Engine, TorchEngine, minibatch_size
from currl.agents.kernels import places as at
from currl.batched import Observations
from currl.errors import CurrlError

_PARAMETERS, _GRADIENT, _MEAN, _SQUARE = range(4)
_ADAM_VARIANTS = ("weight_decay", "amsgrad", "maximize", "capturable", "differentiable")


class DenseEngine(Engine):
    def __init__(self, policy: ActorCriticPolicy, plan: DensePlan) -> None:
        super().__init__(policy)
        self._plan = plan
        self._offsets = [0, *accumulate(parameter.numel() for parameter in plan.parameters)]
        self._storage = _aligned_zeros(4, (self._offsets[-1] // 16 + 2) * 16)  # tiles overhang the end
        self._steps = np.zeros(len(plan.parameters), np.float32)
        self._sheet = _aligned_zeros(2, plan.sheet_rows, tiles.STRIDE)
        self._sheet[0, at.ONES] = 1
        self._in_order = np.arange(0, dtype=np.uint64)
        self._discrete = isinstance(policy.action_space, spaces.Discrete)
        self._action_size = int(plan.layout[at.FIRST_OUTPUT]) - at.ACTION
        space = policy.observation_space
        self._keys = list(space.keys()) if isinstance(space, spaces.Dict) else None
        self._modules = list(policy.modules())
        self._members = [each for module in self._modules for each in (module._modules, module._parameters)]
        self._wiring = self._current_wiring()
        self._wired = [list(members.values()) for members in self._members]  # keeps those ids taken

    def attach(self, policy: ActorCriticPolicy) -> bool:
        if policy is not self.policy or self._wiring != self._current_wiring():
            return False
        address = self._storage.ctypes.data
        for index, parameter in enumerate(self._plan.parameters):
            if parameter.data_ptr() != address + 4 * self._offsets[index]:
                size = self._offsets[index + 1] - self._offsets[index]
                if not parameter.is_cpu or parameter.dtype != torch.float32 or parameter.numel() != size:
                    return False
                parameter.data = self._view(_PARAMETERS, index).copy_(parameter.detach())
        return all(map(is_plain, self._modules))

    def act(self, observations: Observations, rng: np.random.Generator) -> Decision:
        table = self._table(observations)
        draw = rng.random if self._discrete else rng.standard_normal
        actions = draw((len(table), self._action_size), np.float32)
        results = self._run(table, actions)
        if self._discrete:
            return actions.ravel().astype(np.int64), results[0], results[1]
        return actions.reshape(-1, *self.policy.action_space.shape), results[0], results[1]  # type: ignore[misc]

    def values(self, observations: Observations) -> np.ndarray:
        table = self._table(observations)
        return self._run(table, np.zeros((len(table), self._action_size), np.float32))[0]

    def update(self, model: stable_baselines3.PPO, buffer: RolloutBuffer, mask: np.ndarray | None) -> None:
        if not self._can_train(buffer):
            TorchEngine(self.policy).update(model, buffer, mask)
            return
        self._attach_optimizer()
        self._sheet[:, at.ONES + 1 :] = 0  # a NaN left in a spare column would spoil the gradient
        model._update_learning_rate(self.policy.optimizer)
        plan, settings = self._plan, self._settings(model)
        observations = self._table(buffer.observations, batch_axes=2)
        records = np.empty((len(observations), 4 + self._action_size), np.float32)
        for column, field in enumerate((buffer.advantages, buffer.returns, buffer.values, buffer.log_probs)):
            records[:, column] = field.ravel()
        records[:, 4:] = buffer.actions.reshape(len(records), -1)
        plain = np.zeros(records.shape[1], np.int64)
        # Environment by environment, as SB3 flattens them, so that one seed gives the same minibatches.
        rows: np.ndarray = np.arange(len(records), dtype=np.uint64).reshape(buffer.values.shape).T
        rows = rows.ravel() if mask is None else rows[mask.T]
        batch_size = minibatch_size(model.batch_size, buffer, mask)

        epochs = []
        for epoch in range(model.n_epochs):
            statistics = np.zeros((math.ceil(len(rows) / batch_size), 5))
            network = (self._storage, self._steps, plan.layers, plan.layout, self._sheet, plan.categories)
            data = (observations, records, plain, np.random.permutation(rows), batch_size)
            batches, ending = kernels.train_epoch(*network, *data, settings, statistics)
            if ending == at.NOT_FINITE:
                raise self._not_finite("gradient", "rewards")
            epochs.append(statistics[:batches])
            model._n_updates += 1
            if ending == at.REACHED_MAX_KL:
                if model.verbose >= 1:
                    print(f"Stopped in epoch {epoch}: the KL divergence is {epochs[-1][-1, at.KL]:.2f}")
                break
        values, returns = (
            each.ravel() if mask is None else each[mask] for each in (buffer.values, buffer.returns)
        )
        self._log(model, epochs, settings, explained_variance(values, returns))

    def _current_wiring(self) -> list[int]:
        return [id(member) for members in self._members for member in members.values()]

    def _view(self, part: int, index: int) -> torch.Tensor:
        flat = self._storage[part, self._offsets[index] : self._offsets[index + 1]]
        return torch.from_numpy(flat.reshape(self._plan.parameters[index].shape))

    def _can_train(self, buffer: RolloutBuffer) -> bool:
        """Whether the update is plain Adam on every parameter, from one of SB3's own buffers."""
        optimizer, parameters = self.policy.optimizer, self._plan.parameters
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
        for index, parameter in enumerate(self._plan.parameters):
            state, start = self.policy.optimizer.state[parameter], address + 4 * self._offsets[index]
            if "step" not in state or state["step"].data_ptr() != steps_address + 4 * index:
                self._steps[index] = float(state.get("step", 0))
                state["step"] = torch.from_numpy(self._steps[index, ...])
            for name, part in (("exp_avg", _MEAN), ("exp_avg_sq", _SQUARE)):
                if name not in state:
                    state[name] = self._view(part, index).zero_()
                elif state[name].data_ptr() != start + part * stride:
                    state[name] = self._view(part, index).copy_(state[name])
            if parameter.grad is None or parameter.grad.data_ptr() != start + _GRADIENT * stride:
                parameter.grad = self._view(_GRADIENT, index)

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

    def _table(self, observations: Any, batch_axes: int = 1) -> np.ndarray:
        """Observations as a float32 matrix, one row each, with categories still as numbers."""
        if self._keys is None:
            table = _as_rows(observations, batch_axes)
        else:
            parts = [_as_rows(observations[key], batch_axes) for key in self._keys]
            table = np.concatenate(parts, axis=1, dtype=np.float32)
        if table.shape[1] != len(self._plan.categories):
            raise CurrlError(
                f"Each observation has {table.shape[1]} numbers, but the policy takes "
                f"{len(self._plan.categories)}. Pass a batch from {self.policy.observation_space}, one a row."
            )
        return np.ascontiguousarray(table, np.float32)

    def _run(self, table: np.ndarray, noise: np.ndarray) -> np.ndarray:
        if len(self._in_order) < len(table):
            self._in_order = np.arange(len(table), dtype=np.uint64)
        plan, results = self._plan, np.empty((2, len(table)), np.float32)
        network = (self._storage[_PARAMETERS], plan.layers, plan.layout, self._sheet, plan.categories)
        if not kernels.act(*network, table, self._in_order, noise, results):
            raise self._not_finite("output", "observations, and that they lie in the observation space")
        return results

    def _not_finite(self, what: str, suspects: str) -> CurrlError:
        return CurrlError(
            f"The policy's {what} is NaN or infinite. Check the environment's {suspects}; "
            "if those are sound, lower the learning rate."
        )


def _as_rows(array: np.ndarray, batch_axes: int) -> np.ndarray:
    if array.ndim == 2 and batch_axes == 1:
        return array
    return array.reshape(math.prod(array.shape[:batch_axes]), math.prod(array.shape[batch_axes:]))


def _aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line."""
    size = math.prod(shape)
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)
