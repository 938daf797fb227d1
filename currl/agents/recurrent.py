"""The engine of `LstmPolicy`: the wide engine, with a memory and backpropagation through time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer

from currl.agents.compiled import Epoch
from currl.agents.engine import Actor, Decision
from currl.agents.lstm import LstmPolicy
from currl.agents.wide import WideEngine
from currl.agents.wide_plan import MAX_PARAMETERS, plan_wide
from currl.batched import Observations
from currl.errors import CurrlError

_USE_CONTRIB = "For anything else, use sb3-contrib's RecurrentPPO (the learner recurrent-ppo)."


class RecurrentEngine(WideEngine):
    policy: LstmPolicy

    def __init__(self, policy: LstmPolicy) -> None:
        plan = plan_wide(policy)
        if plan is None:
            raise CurrlError(
                "currl's LSTM policy takes Discrete or Box actions, and one of currl's or SB3's own "
                "extractors for policy and value alike, with ReLU or tanh, no gSDE, no hooks and at most "
                f"{MAX_PARAMETERS:,} parameters, on device='cpu'. {_USE_CONTRIB}"
            )
        super().__init__(policy, plan)
        #: (n_steps + 1, n_envs, 2 × units): the memory before each step of the latest rollout.
        self.memories = np.zeros((0, 0, 2 * policy.lstm_hidden_size), np.float32)

    def for_rollout(self, buffer: RolloutBuffer, model: Any) -> Actor:
        shape = (buffer.buffer_size + 1, buffer.n_envs, self.memories.shape[2])
        last = getattr(model, "_last_memory", None)
        if self.memories.shape != shape:
            self.memories = np.zeros(shape, np.float32)
        self.memories[0] = last if last is not None and last.shape == shape[1:] else 0
        return _Recollection(self, model)

    def recall(
        self,
        observations: Observations,
        memory: np.ndarray,
        starts: Any,
        rng: Any,
        out: np.ndarray | None = None,
    ) -> tuple[Decision, np.ndarray]:
        """A decision, and the memory after it. Rows in `starts` begin with a blank one."""
        seen, continues = self._seen(observations), np.logical_not(starts).astype(np.float32)
        if memory.shape != (len(seen[0]), self.memories.shape[2]) or len(memory) != len(continues):
            raise CurrlError(f"This memory is of {len(memory)} environments, not of {len(seen[0])}.")
        out = np.empty(memory.shape, np.float32) if out is None else out
        return self._run(seen, (memory.ravel(), continues, out.ravel()), rng), out

    def sample_with_memory(
        self, observations: Observations, memory: Any, starts: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        memory = np.zeros((len(starts), self.memories.shape[2]), np.float32) if memory is None else memory
        decision, memory = self.recall(observations, memory, starts, rng)
        return decision[0], memory

    def _choose(self, observations: Observations, rng: np.random.Generator | None) -> Decision:
        return self.policy._needs_memory()  # `act`, `values` and `sample` have none to go by

    def update(self, model: Any, buffer: RolloutBuffer, mask: np.ndarray | None) -> None:
        collected = buffer.full and self.memories[1:].shape[:2] == buffer.values.shape
        if not (collected and self._can_train(buffer)):
            raise CurrlError(
                "currl's LSTM policy trains all its layers by plain Adam, on rollouts that learn() collects "
                f"in SB3's own buffer. {_USE_CONTRIB}"
            )
        super().update(model, buffer, mask)

    def _epochs(
        self,
        model: Any,
        buffer: RolloutBuffer,
        mask: np.ndarray | None,
        records: np.ndarray,
        settings: np.ndarray,
    ) -> Iterator[Epoch]:
        """Minibatches are whole sequences, which begin with the memory that the rollout had there."""
        mask = np.ones(buffer.values.shape, bool) if mask is None else mask
        rows, trained = _cut(mask, min(buffer.buffer_size, model.batch_size, self.policy.sequence_steps))
        memories = self.memories.ravel(), 1 - buffer.episode_starts.ravel()
        data = self._seen(buffer.observations, batch_axes=2), records, memories
        count = math.ceil(rows.shape[1] / max(model.batch_size // len(rows), 1))
        while True:
            choices = np.array_split(np.random.permutation(rows.shape[1]), count)
            yield self._train(
                ((rows.take(each, 1), trained.take(each, 1)) for each in choices), data, settings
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


class _Recollection(Actor):
    """Keeps every step's memory, for the time-outs and the update.

    What outlasts the rollout is the model's `_last_memory`. A row is stale while another player has it, and
    is cleared when this one's next episode starts there.
    """

    _engine: RecurrentEngine

    def __init__(self, engine: RecurrentEngine, model: Any) -> None:
        super().__init__(engine)
        self._model, self._memories, self._filled = model, engine.memories, 0

    def act(
        self, observations: Observations, rng: np.random.Generator, step: int, rows: Any, starts: np.ndarray
    ) -> Decision:
        before, after = self._memories[step], self._memories[step + 1]
        self._hold_until(step if isinstance(rows, slice) else step + 1)
        self._model._last_memory, self._filled = before, step + 1  # should a callback break off the rollout
        if isinstance(rows, slice):
            return self._engine.recall(observations, before, starts, rng, after)[0]
        decision, after[rows] = self._engine.recall(observations, before[rows], starts[rows], rng)
        return decision

    def values_after(self, observations: Observations, steps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._values(observations, self._memories[steps + 1, rows], np.zeros(len(rows), bool))

    def finish(self, observations: Observations, starts: np.ndarray) -> np.ndarray:
        self._hold_until(len(self._memories) - 1)
        self._model._last_memory = memory = self._memories[-1].copy()
        return self._values(observations, memory, starts)

    def _hold_until(self, step: int) -> None:
        """Leave nothing of an earlier rollout up to that step, for a resumed run would lack it."""
        if step > self._filled:
            self._memories[self._filled + 1 : step + 1] = self._memories[self._filled]

    def _values(self, observations: Observations, memory: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return self._engine.recall(observations, memory, starts, None)[0][1]
