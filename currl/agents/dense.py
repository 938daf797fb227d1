"""The engine for small dense policies on the CPU."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy

from currl.agents.compiled import CompiledEngine, Epoch, aligned_zeros, shuffled
from currl.agents.dense_plan import DensePlan
from currl.agents.engine import Decision, minibatch_size
from currl.agents.kernels import dense as kernels
from currl.agents.kernels import places as at
from currl.agents.kernels.team import ALL, LEADER
from currl.agents.kernels.tiles import BLOCK, STRIDE
from currl.batched import Observations

_BLOCKS_AT_ONCE = 32


class DenseEngine(CompiledEngine):
    def __init__(self, policy: ActorCriticPolicy, plan: DensePlan) -> None:
        super().__init__(policy, plan.parameters, plan.layout)
        self._plan = plan
        self._in_order = np.arange(0, dtype=np.uint64)
        space = policy.observation_space
        self._keys = list(space.keys()) if isinstance(space, spaces.Dict) else None

    def _allocate(self) -> None:
        plan = self._plan
        self._sheets = aligned_zeros(self._threads, 2, plan.sheet_rows, STRIDE)
        self._sheets[:, 0, at.ONES] = 1
        self._network = (self._storage, plan.layers, plan.layout, plan.categories, self._sheets)

    def _choose(self, observations: Observations, rng: np.random.Generator | None) -> Decision:
        table = self._table(observations)
        n = len(table)
        if len(self._in_order) < n:
            self._in_order = np.arange(n, dtype=np.uint64)
        choices = self._blank_choices(n, rng)
        arguments = self._team(n // BLOCK), self._network, table, self._in_order, choices
        return self._decision(choices, kernels.act(arguments, ALL, LEADER))

    def _epochs(
        self,
        model: Any,
        buffer: RolloutBuffer,
        mask: np.ndarray | None,
        records: np.ndarray,
        settings: np.ndarray,
    ) -> Iterator[Epoch]:
        data = (self._table(buffer.observations, batch_axes=2), records, np.zeros(records.shape[1], np.int64))
        self._sheets[:, 0, at.ONES + 1 :] = 0  # an infinity left in a spare column would spoil the gradient
        size = minibatch_size(model.batch_size, buffer, mask)
        sums = self._partial_sums(min(math.ceil(size / BLOCK), _BLOCKS_AT_ONCE))
        for order in shuffled(buffer, mask):
            statistics = np.zeros((math.ceil(len(order) / size), at.STATISTICS))
            learner = self._team(round(size / BLOCK)), self._network, self._steps
            batches, ending = kernels.train_epoch(*learner, data, sums, order, size, settings, statistics)
            yield statistics[:batches], ending

    def _table(self, observations: Any, batch_axes: int = 1) -> np.ndarray:
        parts = [observations] if self._keys is None else [observations[key] for key in self._keys]
        return self._matrix(parts, batch_axes, len(self._plan.categories), np.float32)
