"""The store of levels behind prioritised level replay."""

from typing import Any

import numpy as np
from numba import njit

from currl.errors import CurrlError
from currl.state import State, Stateful
from currl.tasks import Tasks
from currl.tasks.batch import FIRST_CODE
from currl.teachers import ranking
from currl.teachers.kernels import generator_address, next_random

# The columns of `links`: a ring of the slots by age, closed by the last row, and a hash table's chains.
_OLDER, _NEWER, _BUCKET, _NEXT_IN_BUCKET, _FIRST_IN_BUCKET = range(5)


class LevelBuffer(Stateful):
    """Distinct levels, drawn with P = (1 − ρ) · rank^(−1/β) / Σ + ρ · age / Σ, in O(log size) a level.

    A level's age is the number of draws and offers since its last.
    """

    state_fields = ("codes", "priorities", "best_returns", "stamps", "size", "clock")

    def __init__(self, width: int, capacity: int, temperature: float, staleness: float) -> None:
        self.codes = np.zeros((capacity, width))
        self.priorities = np.zeros(capacity)
        self.best_returns = np.zeros(capacity)
        self.stamps = np.zeros(capacity, np.int64)
        self.size = self.clock = 0
        self.staleness, self._temperature = staleness, temperature
        self._build_indexes()

    def _build_indexes(self) -> None:
        capacity = len(self.codes)
        self._rank_totals = np.cumsum(np.arange(1.0, capacity + 1) ** (-1 / self._temperature))
        self._tree = ranking.new_tree(capacity)
        self._links = np.full((capacity + 1, 5), capacity, np.int32)
        self._links[:, _OLDER] = self._links[:, _NEWER] = np.arange(capacity + 1)  # each a ring of its own
        if self.size:
            by_age = np.argsort(self.stamps[: self.size])
            _index(self.codes, self.priorities, self._tree, self._links, by_age)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._build_indexes()

    def replay(self, tasks: Tasks, chance: float, rng: np.random.Generator) -> np.ndarray:
        """Overwrite each task with a drawn level, by `chance` or if it is stored itself. Returns a mask."""
        store = self.codes, self.stamps, self._tree, self._links, self._rank_totals
        numbers = self.size, self.clock, float(chance if self.size else 0), float(self.staleness)
        replayed = _replay(tasks.table, *store, *numbers, *generator_address(rng))
        self.clock += int(np.count_nonzero(replayed))
        return replayed

    def offer(self, tasks: Tasks, priorities: np.ndarray, returns: np.ndarray) -> None:
        """Overwrite stored levels' priorities. A new level displaces the lowest, if it is higher.

        A level's best return so far is added to its priority.
        """
        if not all(isinstance(each, np.ndarray) and each.ndim == 1 for each in (priorities, returns)):
            raise CurrlError("Each signal of level replay must be one number a task.")
        store = self.codes, self.priorities, self.best_returns, self.stamps, self._tree, self._links
        table, priorities, returns = map(np.ascontiguousarray, (tasks.table, priorities, returns))
        self.size, self.clock = _offer(table, priorities, returns, *store, self.size, self.clock)


@njit(cache=True)
def _find(codes: np.ndarray, links: np.ndarray, level: np.ndarray) -> tuple[int, int]:
    """The level's slot, or the capacity if it has none, and its bucket."""
    mixed = np.uint64(0)
    for code in level:
        mixed = (mixed ^ np.float64(code).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    mixed = (mixed * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)
    bucket = np.int64((mixed * np.uint64(len(codes))) >> np.uint64(32))
    slot = np.int64(links[bucket, _FIRST_IN_BUCKET])
    while slot != len(codes):
        column = 0
        while column < len(level) and codes[slot, column] == level[column]:
            column += 1
        if column == len(level):
            break
        slot = links[slot, _NEXT_IN_BUCKET]
    return slot, bucket  # type: ignore[return-value]


@njit(inline="always")
def _chain(links: np.ndarray, slot: int, bucket: int) -> None:
    links[slot, _BUCKET], links[slot, _NEXT_IN_BUCKET] = bucket, links[bucket, _FIRST_IN_BUCKET]
    links[bucket, _FIRST_IN_BUCKET] = slot


@njit(inline="always")
def _unchain(links: np.ndarray, slot: int) -> None:
    row, column = links[slot, _BUCKET], _FIRST_IN_BUCKET
    while links[row, column] != slot:
        row, column = links[row, column], _NEXT_IN_BUCKET
    links[row, column] = links[slot, _NEXT_IN_BUCKET]


@njit(cache=True)
def _make_newest(links: np.ndarray, slot: int) -> None:
    older, newer, ends = links[slot, _OLDER], links[slot, _NEWER], len(links) - 1
    links[older, _NEWER], links[newer, _OLDER] = newer, older
    newest = links[ends, _OLDER]
    links[slot, _OLDER], links[slot, _NEWER] = newest, ends
    links[newest, _NEWER] = links[ends, _OLDER] = slot


@njit(cache=True)
def _index(
    codes: np.ndarray, priorities: np.ndarray, tree: np.ndarray, links: np.ndarray, by_age: np.ndarray
) -> None:
    for slot in by_age:
        _chain(links, slot, _find(codes, links, codes[slot])[1])
        _make_newest(links, slot)
        ranking.insert(tree, priorities, slot)


@njit(cache=True)
def _replay(
    table: np.ndarray,
    codes: np.ndarray,
    stamps: np.ndarray,
    tree: np.ndarray,
    links: np.ndarray,
    rank_totals: np.ndarray,
    size: int,
    clock: int,
    chance: float,
    staleness: float,
    *rng: Any,
) -> np.ndarray:
    replayed = np.empty(len(table), np.bool_)
    for row in range(len(table)):
        level = table[row, FIRST_CODE:]
        # Drawing a stored level counts as a decision to replay, which gives the share of levels seen.
        replayed[row] = next_random(*rng) < chance or _find(codes, links, level)[0] != len(codes)
        if not replayed[row]:
            continue
        if next_random(*rng) < staleness:
            # By rejection, which needs few tries because these very draws keep the oldest age near the mean.
            oldest = clock - stamps[links[len(codes), _NEWER]]
            slot = int(next_random(*rng) * size)
            while next_random(*rng) * oldest > clock - stamps[slot]:
                slot = int(next_random(*rng) * size)
        else:
            goal, rank, last = next_random(*rng) * rank_totals[size - 1], 0, size - 1
            while rank < last and rank_totals[rank] < goal:  # the top rank is by far the likeliest
                middle = (rank + 1 + last) // 2
                rank, last = (middle + 1, last) if rank_totals[middle] < goal else (rank + 1, middle)
            slot = ranking.slot_at(tree, rank)
        stamps[slot] = clock = clock + 1
        _make_newest(links, slot)
        for column in range(len(level)):
            level[column] = codes[slot, column]
    return replayed


@njit(cache=True)
def _offer(
    table: np.ndarray,
    offered: np.ndarray,
    returns: np.ndarray,
    codes: np.ndarray,
    priorities: np.ndarray,
    best_returns: np.ndarray,
    stamps: np.ndarray,
    tree: np.ndarray,
    links: np.ndarray,
    size: int,
    clock: int,
) -> tuple[int, int]:
    for row in range(len(table)):
        level, best = table[row, FIRST_CODE:], returns[row]
        slot, bucket = _find(codes, links, level)
        if slot != len(codes):
            best = max(best, best_returns[slot])
            ranking.remove(tree, priorities, slot)
        else:
            clock += 1
            is_full = size == len(codes)
            slot = ranking.slot_at(tree, size - 1) if is_full else size
            if not is_full:
                size += 1
            elif offered[row] + best > priorities[slot]:
                ranking.remove(tree, priorities, slot)
                _unchain(links, slot)
            else:
                continue
            for column in range(len(level)):
                codes[slot, column] = level[column]
            _chain(links, slot, bucket)
            stamps[slot] = clock
            _make_newest(links, slot)
        priorities[slot], best_returns[slot] = offered[row] + best, best
        ranking.insert(tree, priorities, slot)
    return size, clock
