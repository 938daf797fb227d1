"""The engine for convolutional policies, and for dense ones too large for the cache, on the CPU."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import stable_baselines3
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy

from currl.agents.compiled import CompiledEngine, Epoch, aligned_zeros, shuffled
from currl.agents.engine import Decision, Engine, TorchEngine, minibatch_size
from currl.agents.kernels import places as at
from currl.agents.kernels import wide as kernels
from currl.agents.kernels.rows import Net
from currl.agents.kernels.team import ALL, LEADER
from currl.agents.kernels.tiles import STRIDE
from currl.agents.wide_plan import WidePlan, plan_wide
from currl.batched import Observations
from currl.errors import CurrlError

_WORTH_SHARING = 2_000_000  # multiplications: some 15 µs
_MOST_PIECES = 8
_SEQUENCES_AT_ONCE = 16
_NOTHING = np.zeros(0, np.float32)

Batch = tuple[np.ndarray, np.ndarray]  # (steps, sequences): rows of the buffer, and which are trained on


def wide_engine(policy: ActorCriticPolicy) -> Engine:
    """A `WideEngine` if it can serve the policy, and otherwise torch."""
    plan = plan_wide(policy)
    return TorchEngine(policy) if plan is None else WideEngine(policy, plan)


class WideEngine(CompiledEngine):
    """Its products read a packed copy of the weights, which is made again whenever they may have changed."""

    def __init__(self, policy: ActorCriticPolicy, plan: WidePlan) -> None:
        super().__init__(policy, plan.parameters, plan.shape.layout)
        self._plan, self._shape = plan, plan.shape
        self._net = Net(self._storage, aligned_zeros(plan.packed_size), plan.layers, plan.tables, plan.stride)
        self._tape_rows = plan.shape.chunk
        self._packed_versions: list[int] | None = None

    def attach(self, policy: ActorCriticPolicy) -> bool:
        self._packed_versions = None  # a write through `.data` leaves the versions as they were
        return super().attach(policy)

    def update(self, model: stable_baselines3.PPO, buffer: RolloutBuffer, mask: np.ndarray | None) -> None:
        try:
            super().update(model, buffer, mask)
        finally:
            self._packed_versions = None

    def _allocate(self) -> None:
        shape, stride, threads = self._shape, self._plan.stride, self._threads
        self._work = (
            aligned_zeros(threads, self._tape_rows * stride),
            aligned_zeros(threads, shape.chunk * stride + _SEQUENCES_AT_ONCE * (2 * shape.units + 1)),
            aligned_zeros(threads, 2, shape.layout[at.VALUE] + 1, STRIDE),
        )

    def _choose(self, observations: Observations, rng: np.random.Generator | None) -> Decision:
        return self._run(self._seen(observations), (_NOTHING, _NOTHING, _NOTHING), rng)

    def _run(self, seen: tuple, memories: tuple, rng: np.random.Generator | None) -> Decision:
        n = len(seen[0])
        # As in training, the pieces must not depend on the threads at hand.
        size = min(self._shape.chunk, max(n if n * self._plan.products < _WORTH_SHARING else -(-n // 2), 1))
        team, choices = self._team(-(-n // size)), self._blank_choices(n, rng)
        if (versions := [each._version for each in self._parameters]) != self._packed_versions:
            kernels.pack((team, self._net), ALL, LEADER)
            self._packed_versions = versions
        arguments = team, self._net, self._shape, self._work, seen, memories, choices, size
        return self._decision(choices, kernels.act(arguments, ALL, LEADER))

    def _epochs(
        self,
        model: Any,
        buffer: RolloutBuffer,
        mask: np.ndarray | None,
        records: np.ndarray,
        settings: np.ndarray,
    ) -> Iterator[Epoch]:
        data = self._seen(buffer.observations, batch_axes=2), records, (_NOTHING, _NOTHING)
        size = minibatch_size(model.batch_size, buffer, mask)
        for order in shuffled(buffer, mask):
            orders = (order[None, start : start + size] for start in range(0, len(order), size))
            yield self._train(((each, np.ones(each.shape, bool)) for each in orders), data, settings)

    def _train(self, batches: Iterable[Batch], data: tuple, settings: np.ndarray) -> Epoch:
        (seen, records, memories), net, shape = data, self._net, self._shape
        statistics, ending = [], at.FINISHED
        for order, trained in batches:
            pieces = self._pieces(order)
            group = _SEQUENCES_AT_ONCE if shape.units else shape.chunk
            group = min(group, math.ceil(order.shape[1] / pieces))
            if len(order) * group > self._tape_rows:
                self._tape_rows = len(order) * group
                self._allocate()
            team, sums, batch = self._team(pieces), self._partial_sums(pieces), (order, trained, group)
            statistics.append(np.zeros(at.STATISTICS))
            kernels.pack((team, net), ALL, LEADER)
            lesson = records, kernels.weigh(records, order[trained], settings), settings
            slopes = team, net, shape, self._work, seen, memories, lesson, sums, batch
            kernels.find_slopes(slopes, ALL, LEADER)
            step = team, net, shape.layout, self._steps, sums, settings, statistics[-1]
            ending = kernels.take_step(step, ALL, LEADER)
            if ending != at.FINISHED:
                break
        return np.array(statistics), ending

    def _pieces(self, order: np.ndarray) -> int:
        """How many parts a minibatch has. Each costs a pass over the gradient, and wants many sequences."""
        most = min(_MOST_PIECES, math.isqrt(order.shape[1] // 4), math.isqrt(order.size // 16))
        most = min(most, order.size * self._plan.products // _WORTH_SHARING)
        return 1 << max(most.bit_length() - 1, 0)

    def _seen(self, observations: Any, batch_axes: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The observations' numbers as float32, and their images as uint8."""

        def table(keys: list, places: np.ndarray, dtype: type) -> Any:
            parts = [observations if key is None else observations[key] for key in keys]
            return self._matrix(parts, batch_axes, len(places), dtype) if parts else None

        numbers = table(self._plan.number_keys, self._shape.number_places, np.float32)
        pixels = table(self._plan.pixel_keys, self._shape.pixel_places, np.uint8)
        if numbers is None:
            return np.empty((len(pixels), 0), np.float32), pixels
        if pixels is None:
            return numbers, np.empty((len(numbers), 0), np.uint8)
        if len(numbers) != len(pixels):
            raise CurrlError(
                f"These observations hold {len(pixels)} images, but {len(numbers)} of the other parts."
            )
        return numbers, pixels
