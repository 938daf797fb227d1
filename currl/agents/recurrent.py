"""The engine of `LstmPolicy`: the dense engine's storage and kernels, and backpropagation through time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.distributions import CategoricalDistribution, DiagGaussianDistribution
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.utils import explained_variance
from torch import nn

from currl.agents import kernels, lstm_tiles, tiles
from currl.agents.dense import DenseEngine, _aligned_zeros
from currl.agents.dense_plan import (
    _ACTIVATIONS,
    _KNOWN_MODULES,
    DensePlan,
    _categories,
    _LayerTable,
    _trunk,
    is_plain,
)
from currl.agents.engine import Decision
from currl.agents.kernels import places as at
from currl.agents.kernels import sequences
from currl.agents.lstm import LstmPolicy
from currl.batched import Observations
from currl.errors import CurrlError

_USE_CONTRIB = "For anything else, use sb3-contrib's RecurrentPPO (the learner recurrent-ppo)."


@dataclass
class RecurrentPlan(DensePlan):
    core: np.ndarray  # see `kernels.sequences`


def plan_recurrent(policy: LstmPolicy) -> RecurrentPlan:
    categories = _categories(policy.observation_space)
    if categories is None or not _is_supported(policy):
        raise _unsupported()
    units, first_output = policy.lstm_hidden_size, at.ACTION + get_action_dim(policy.action_space)
    value: int = first_output + policy.action_net.out_features  # type: ignore[operator,assignment]
    table = _LayerTable(value + 1, sum(max(1, each) for each in categories))
    trunk = _trunk(policy.features_extractor)
    row, width, _ = table.chain(trunk, table.input)
    cell = table.next_row  # straight after the features, so the gates read both as one source
    table.add(
        [policy.gates], (row, width + units, tiles.IDENTITY), cell + lstm_tiles.ADMIT * units, tiles.IDENTITY
    )
    table.next_row += lstm_tiles.BLOCKS * units
    output = (cell + lstm_tiles.OUTPUT * units, units, tiles.IDENTITY)
    actor = table.chain(policy.mlp_extractor.policy_net, output)
    critic = table.chain(policy.mlp_extractor.value_net, output)
    table.add([policy.action_net], actor, first_output, tiles.IDENTITY)
    table.add([policy.value_net], critic, value, tiles.IDENTITY)

    gaussian = isinstance(policy.action_dist, DiagGaussianDistribution)
    parameters = table.parameters + ([policy.log_std] if gaussian else [])
    if not table.fits or sorted(map(id, parameters)) != sorted(map(id, policy.parameters())):
        raise _unsupported()
    layout = np.array([first_output, value, table.size if gaussian else at.CATEGORICAL])
    core = np.array([len(trunk) // 2, cell, units])
    return RecurrentPlan(parameters, table.finish(), layout, np.array(categories), table.next_row, core)


def _is_supported(policy: LstmPolicy) -> bool:
    modules = list(policy.modules())
    stacks = [[type(each) for each in module] for module in modules if isinstance(module, nn.Sequential)]
    return (
        all(type(module) in (LstmPolicy, *_KNOWN_MODULES) and is_plain(module) for module in modules)
        and type(policy.action_dist) in (CategoricalDistribution, DiagGaussianDistribution)
        and policy.share_features_extractor
        and all(stack[::2] == [nn.Linear] * len(stack[1::2]) for stack in stacks)
        and all(kind in _ACTIVATIONS for stack in stacks for kind in stack[1::2])
        and all(module.bias is not None for module in modules if isinstance(module, nn.Linear))
        and all(each.is_cpu and each.dtype == torch.float32 for each in policy.parameters())
    )


def _unsupported() -> CurrlError:
    return CurrlError(
        "currl's LSTM policy takes Discrete or Box actions and any observations but uint8 images, with "
        f"shared dense ReLU or tanh layers, no gSDE and no hooks, on device='cpu'. {_USE_CONTRIB}"
    )


class RecurrentEngine(DenseEngine):
    """The compiled `recall` gives the new memory, and the dense kernel samples from the layers above it."""

    _plan: RecurrentPlan
    policy: LstmPolicy

    def __init__(self, policy: LstmPolicy) -> None:
        plan = plan_recurrent(policy)
        super().__init__(policy, plan)
        self._tape = self._sheet[:0]
        # `kernels.act` puts its input straight after the value's row, where the observation lies otherwise.
        gates, cell, units = plan.core
        self._heads, first_input = plan.layers[gates + 1 :].copy(), plan.layout[at.VALUE] + 1
        sources = self._heads[:, at.SOURCE]
        sources[sources == cell + lstm_tiles.OUTPUT * units] = first_input
        self._first_input, self._no_categories = int(first_input), np.zeros(units, np.int64)

    def for_rollout(self, model: Any, buffer: RolloutBuffer) -> Recollection:
        return Recollection(self, model, buffer)

    def blank_memory(self, n: int) -> np.ndarray:
        return np.zeros((n, 2 * self.policy.lstm_hidden_size), np.float32)

    def recall(
        self, observations: Observations, memory: np.ndarray, starts: Any, out: np.ndarray
    ) -> np.ndarray:
        """Fill `out` with the memory after `observations`. Rows in `starts` begin with a blank one."""
        plan, table = self._plan, self._table(observations)
        continues = np.logical_not(starts).astype(np.float32)
        if memory.shape != out.shape or not len(table) == len(memory) == len(continues):
            raise CurrlError(f"This memory is of {len(memory)} environments, not of {len(table)}.")
        if len(self._in_order) < len(table):
            self._in_order = np.arange(len(table), dtype=np.uint64)
        network = self._storage[0], plan.layers, plan.core, self._first_input, self._sheet[0], plan.categories
        sequences.recall(*network, table, self._in_order, memory, continues, out)
        return out

    def decide(self, memory: np.ndarray, rng: np.random.Generator | None) -> Decision:
        """Sample from the memory that `recall` gave. Without `rng`, only the values mean anything."""
        shape = (len(memory), self._action_size)
        if rng is None:
            actions = np.zeros(shape, np.float32)
        else:
            actions = (rng.random if self._discrete else rng.standard_normal)(shape, np.float32)
        outputs = np.ascontiguousarray(memory[:, : len(self._no_categories)])
        results = np.empty((2, len(memory)), np.float32)
        network = self._storage[0], self._heads, self._plan.layout, self._sheet, self._no_categories
        if not kernels.act(*network, outputs, self._in_order, actions, results):
            raise self._not_finite("output", "observations, and that they lie in the observation space")
        shaped = actions.reshape(-1, *self.policy.action_space.shape or ())
        return shaped.astype(np.int64) if self._discrete else shaped, results[0], results[1]

    def sample_with_memory(
        self, observations: Observations, memory: Any, starts: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        memory = self.blank_memory(len(starts)) if memory is None else memory
        memory = self.recall(observations, memory, starts, np.empty_like(memory))
        return self.decide(memory, rng)[0], memory

    def _run(self, table: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.policy._needs_memory()  # `act`, `values` and `sample` have no memory to go by

    def update(self, model: Any, buffer: RolloutBuffer, mask: np.ndarray | None) -> None:
        """Minibatches are whole sequences, which begin with the memory that the rollout had there."""
        if model._rollout is None or not self._can_train(buffer):
            raise CurrlError(
                "currl's LSTM policy trains all its layers by plain Adam, on rollouts that learn() collects "
                f"in SB3's own buffer. {_USE_CONTRIB}"
            )
        self._attach_optimizer()
        model._update_learning_rate(self.policy.optimizer)
        mask = np.ones(buffer.values.shape, bool) if mask is None else mask
        length = min(buffer.buffer_size, model.batch_size, self.policy.sequence_steps)
        rows, trained = _cut(mask, length)
        memories = model._rollout.engines[0].memories.reshape(-1, 2 * self.policy.lstm_hidden_size)
        if len(self._tape) != len(rows):
            self._tape = _aligned_zeros(len(rows) + 1, *self._sheet.shape[1:])
            self._tape, self._slopes = self._tape[1:], self._tape[0]
            self._tape[:, at.ONES] = 1
        fields = buffer.advantages, buffer.returns, buffer.values, buffer.log_probs, buffer.actions
        records = np.concatenate([each.reshape(mask.size, -1) for each in fields], axis=1, dtype=np.float32)
        data = self._table(buffer.observations, batch_axes=2), records, np.zeros(records.shape[1], np.int64)
        goes_on, settings = 1 - buffer.episode_starts.ravel(), self._settings(model)
        batches = math.ceil(rows.shape[1] / max(model.batch_size // len(rows), 1))

        epochs: list[np.ndarray] = []
        ending = at.FINISHED
        while len(epochs) < model.n_epochs and ending == at.FINISHED:
            statistics = []
            for chosen in np.array_split(np.random.permutation(rows.shape[1]), batches):
                statistics.append(np.zeros(5))
                order = rows.take(chosen, axis=1)
                batch = order, memories[order[0]], goes_on[order], trained.take(chosen, axis=1)
                if (ending := self._train(data, *batch, settings, statistics[-1])) != at.FINISHED:
                    break
            epochs.append(np.array(statistics))
            model._n_updates += 1
        if ending == at.NOT_FINITE:
            self._tape = self._sheet[:0]  # a NaN left in a spare column would spoil later gradients
            raise self._not_finite("gradient", "rewards")
        self._log(model, epochs, settings, explained_variance(buffer.values[mask], buffer.returns[mask]))

    def _train(
        self,
        data: tuple[np.ndarray, ...],
        order: np.ndarray,
        memory: np.ndarray,
        goes_on: np.ndarray,
        trained: np.ndarray,
        settings: np.ndarray,
        statistics: np.ndarray,
    ) -> int:
        plan, (length, n) = self._plan, order.shape
        continues = np.zeros((length + 1, n + -n % tiles.TILE_COLUMNS), np.float32)
        continues[:-1, :n] = goes_on
        advantages = data[1][order[trained], 0]
        share, mean, scale = 1 / len(advantages), 0.0, 1.0
        if settings[at.NORMALIZE] and len(advantages) > 1:
            mean, scale = advantages.mean(), 1 / (advantages.std(ddof=1) + 1e-8)
        losses = share * settings[at.ENTROPY_WEIGHT], share * settings[at.VALUE_WEIGHT]
        weights = tuple(map(np.float32, (mean, scale, share, *losses, *settings[[at.CLIP, at.VALUE_CLIP]])))
        network = self._storage, self._steps, plan.layers, plan.layout, plan.core, self._tape, self._slopes
        batch = order, memory, continues, trained
        return sequences.train_sequences(
            *network, plan.categories, *data, *batch, weights, settings, statistics
        )


def _cut(mask: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut each environment's steps into even sequences, and keep those that hold a trained step.

    Returns two (length, sequences) arrays: each step's row in the flattened buffer, and whether it is
    trained on. A sequence that overhangs the rollout repeats its last step, untrained.
    """
    n_steps, n_envs = mask.shape
    pieces = math.ceil(n_steps / longest)
    length = math.ceil(n_steps / pieces)
    times = np.arange(pieces * length).reshape(pieces, length).T[..., None]  # (length, pieces, 1)
    rows = (np.minimum(times, n_steps - 1) * n_envs + np.arange(n_envs)).reshape(length, -1)
    trained = mask.ravel()[rows] & (times < n_steps).repeat(n_envs, axis=2).reshape(length, -1)
    useful = trained.any(axis=0)
    return rows[:, useful].astype(np.uint64), trained[:, useful]


class Recollection:
    """Acts through one rollout, and keeps every step's memory for the time-outs and the update.

    The memory that outlasts a rollout is the model's `_last_memory`.
    """

    def __init__(self, engine: RecurrentEngine, model: Any, buffer: RolloutBuffer) -> None:
        self._engine, self._model, self._step = engine, model, 0
        blank = engine.blank_memory(buffer.n_envs)
        self.memories = np.empty((buffer.buffer_size + 1, *blank.shape), np.float32)  # before each step
        last = getattr(model, "_last_memory", blank)
        self.memories[0] = last if last.shape == blank.shape else blank

    def act(self, observations: Observations, rng: np.random.Generator) -> Decision:
        before, after = self.memories[self._step : self._step + 2]
        self._model._last_memory = before  # should a callback break off the rollout
        self._engine.recall(observations, before, self._model._last_episode_starts, after)
        self._step += 1
        return self._engine.decide(after, rng)

    def values(self, observations: Observations) -> np.ndarray:
        """Of the observations that end the rollout."""
        self._model._last_memory = memory = self.memories[self._step].copy()
        return self._values(observations, memory, self._model._last_episode_starts)

    def values_after(self, observations: Observations, steps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._values(observations, self.memories[steps + 1, rows], np.zeros(len(rows), bool))

    def _values(self, observations: Observations, memory: np.ndarray, starts: np.ndarray) -> np.ndarray:
        after = self._engine.recall(observations, memory, starts, np.empty_like(memory))
        return self._engine.decide(after, None)[1]
