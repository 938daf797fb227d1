"""The dense kernels on the newest column of a progressive policy.

Whatever is frozen is a fixed function of the observation, so torch computes it once a sample, and the kernels
take it as more input. Each layer's own features lie in the sheet just before the frozen ones that the next
layer reads with them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer

from currl.agents import inspection
from currl.agents.columns import Normaliser
from currl.agents.dense import DenseEngine
from currl.agents.dense_plan import MAX_PARAMETERS, DensePlan, LayerTable
from currl.agents.engine import Decision, Engine, TorchEngine
from currl.agents.kernels.vectors import IDENTITY, RELU
from currl.agents.progressive import ProgressivePolicy
from currl.batched import Observations


def column_engine(policy: ProgressivePolicy) -> Engine:
    column = policy.network.columns[-1]
    is_dense = (
        type(policy) is ProgressivePolicy
        and not (policy.network.convolutions or column.adapters)
        and isinstance(policy.actions[-1].space, spaces.Discrete | spaces.Box)
        and all(map(inspection.is_plain, policy.modules()))
        and inspection.fits_in_kernels(list(column.parameters()), MAX_PARAMETERS)
    )
    if not is_dense:
        return TorchEngine(policy)
    with policy.serving(-1):
        return ColumnEngine(policy)


class ColumnEngine(DenseEngine):
    policy: ProgressivePolicy

    def __init__(self, policy: ProgressivePolicy) -> None:
        self._column = policy.network.columns[-1]
        self._head_only = bool(policy.head_only)
        self._torch = TorchEngine(policy)
        super().__init__(policy, self._make_plan(policy))

    def _make_plan(self, policy: ProgressivePolicy) -> DensePlan:
        *hidden, head = [self._column.head] if self._head_only else self._column.layers
        first_output, value = inspection.output_rows(policy)
        categories = [0] * (hidden[0] if hidden else head).in_features
        table = LayerTable(value + 1, len(categories))
        source = table.input
        for layer, reader in zip(hidden, [*hidden, head][1:], strict=True):
            table.add([layer], source, table.next_row, RELU)
            source = (table.next_row, reader.in_features, RELU)
            table.next_row += reader.in_features
            # One categorical field makes the input skip this layer's own rows, which its forward pass fills.
            categories += [layer.out_features] + [0] * (reader.in_features - layer.out_features)
        table.add([head], source, first_output, IDENTITY)
        return table.plan(policy, categories)

    def attach(self, policy: Any) -> bool:
        self._torch.attach(policy)
        return super().attach(policy) and bool(policy.head_only) == self._head_only

    @property
    def _serves_newest(self) -> bool:
        return self.policy.column == self.policy.n_columns - 1

    def act(self, observations: Observations, rng: np.random.Generator) -> Decision:
        return (super().act if self._serves_newest else self._torch.act)(observations, rng)

    def values(self, observations: Observations) -> np.ndarray:
        return (super().values if self._serves_newest else self._torch.values)(observations)

    def sample(self, observations: Observations, rng: np.random.Generator) -> np.ndarray:
        return (super().sample if self._serves_newest else self._torch.sample)(observations, rng)

    def update(self, model: stable_baselines3.PPO, buffer: RolloutBuffer, mask: np.ndarray | None) -> None:
        if not (self._serves_newest and self._can_train(buffer)):
            self._torch.update(model, buffer, mask)
            return
        normaliser = self._column.normaliser
        if isinstance(normaliser, Normaliser) and not normaliser.frozen:
            inputs = self.policy.inputs(_tensors(buffer.observations, 2))
            normaliser.observe(inputs if mask is None else inputs[torch.from_numpy(mask.ravel())])
        super().update(model, buffer, mask)

    @torch.no_grad()
    def _table(self, observations: Any, batch_axes: int = 1) -> np.ndarray:
        network, inputs = self.policy.network, self.policy.inputs(_tensors(observations, batch_axes))
        hidden, earlier = len(network.shapes) - 1, len(network.columns) - 1
        frozen = network.values(inputs, [hidden] * (earlier + self._head_only))
        if self._head_only:
            parts = [column[-1] for column in (frozen[-1], *frozen[:-1])]
        else:
            parts, skip = [self._column.normaliser(inputs).flatten(1)], inputs.new_zeros(len(inputs), 1)
            for layer in range(hidden):
                parts += [skip, *(column[layer] for column in frozen)]
        return torch.cat(parts, dim=1).numpy()


def _tensors(observations: Any, batch_axes: int) -> Any:
    if isinstance(observations, dict):
        return {key: _tensors(each, batch_axes) for key, each in observations.items()}
    return torch.as_tensor(observations).flatten(0, batch_axes - 1)
