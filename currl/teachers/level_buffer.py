"""The store of levels behind prioritised level replay."""

from collections import OrderedDict

import numpy as np
from sortedcontainers import SortedList

from currl.state import State, Stateful


class LevelBuffer(Stateful):
    """Distinct levels, drawn with P = (1 − ρ) · rank^(−1/β) / Σ + ρ · age / Σ, in O(log size) a call.

    A level's age is the number of draws and offers since its last.
    """

    state_fields = ("codes", "priorities", "best_returns", "stamps", "size", "clock")

    def __init__(self, width: int, capacity: int, temperature: float, staleness: float) -> None:
        self.codes = np.zeros((capacity, width))
        self.priorities = np.zeros(capacity)
        self.best_returns = np.zeros(capacity)
        self.stamps = np.zeros(capacity, np.int64)
        self.size = self.clock = 0
        self.staleness = staleness
        self._rank_totals = np.cumsum(np.arange(1.0, capacity + 1) ** (-1 / temperature))
        self._build_indexes()

    def _build_indexes(self) -> None:
        self._slots = {codes.tobytes(): slot for slot, codes in enumerate(self.codes[: self.size])}
        self._by_rank = SortedList(
            zip((-self.priorities[: self.size]).tolist(), range(self.size), strict=True)
        )
        self._by_age = OrderedDict.fromkeys(np.argsort(self.stamps[: self.size]).tolist())  # oldest first

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._build_indexes()

    def find(self, codes: np.ndarray) -> int | None:
        return self._slots.get(codes.tobytes())

    def draw(self, rng: np.random.Generator) -> int:
        """A level's slot. The buffer must not be empty."""
        if rng.random() < self.staleness:
            # By rejection, which needs few tries because these very draws keep the oldest age near the mean.
            oldest = self.clock - self.stamps.item(next(iter(self._by_age)))
            slot = int(rng.random() * self.size)
            while rng.random() * oldest > self.clock - self.stamps.item(slot):
                slot = int(rng.random() * self.size)
        else:
            rank = self._rank_totals.searchsorted(rng.random() * self._rank_totals.item(self.size - 1))
            slot = self._by_rank[int(rank)][1]
        self._touch(slot)
        return slot

    def offer(self, codes: np.ndarray, priority: float, best_return: float) -> None:
        """Overwrite a stored level's priority. A new level displaces the lowest, if it is higher."""
        slot = self.find(codes)
        if slot is not None:
            self._by_rank.remove((-self.priorities.item(slot), slot))
        else:
            if self.size < len(self.codes):
                slot, self.size = self.size, self.size + 1
            elif priority > -self._by_rank[-1][0]:
                slot = self._by_rank.pop()[1]
                del self._slots[self.codes[slot].tobytes()]
            else:
                self.clock += 1
                return
            self.codes[slot], self._slots[codes.tobytes()] = codes, slot
            self._touch(slot)
        self.priorities[slot], self.best_returns[slot] = priority, best_return
        self._by_rank.add((-priority, slot))

    def _touch(self, slot: int) -> None:
        self.clock += 1
        self.stamps[slot] = self.clock
        self._by_age[slot] = None
        self._by_age.move_to_end(slot)
