"""Draws among millions of arms whose weights keep changing, in logarithmic time.

The arms are the leaves of a tree in which a node sums its children. In a *ranked* tree an arm also has a
rank, and only the arms of the highest rank are drawn, which is a greedy choice with fair ties. For a
Boltzmann choice the rank is a coarse exponent and the weight a mantissa, so no temperature overflows.
Kernels walk a whole batch through one level before the next, which lets their cache misses overlap.
"""

import math

import numpy as np
from numba import njit

from currl.state import Stateful
from currl.teachers.kernels import new_stream, prefetch, uniform

FANOUT = 16
_RANK_NATS = 64.0  # a Boltzmann rank is worth this much log-weight
_ONE_RANK_DOWN = math.exp(-_RANK_NATS)


class WeightedSampler(Stateful):
    """Draws arms by the values given to `assign`; all start equal.

    Without a temperature, the chance is in proportion to the (positive) value. With one, it is in
    proportion to exp(value / temperature), and at 0 the highest value wins.
    """

    state_fields = ("weights", "ranks", "temperature", "stream")

    def __init__(self, size: int, rng: np.random.Generator, temperature: float | None = None) -> None:
        self.size = size
        self.temperature = temperature or 0.0
        self.stream = new_stream(rng)
        widths = [math.ceil(size / FANOUT) * FANOUT]
        while widths[-1] > FANOUT:
            widths.append(math.ceil(widths[-1] / FANOUT**2) * FANOUT)
        self.levels = np.cumsum([0, *widths])  # where each level starts: the arms first, the root last
        self.weights = np.zeros(self.levels[-1] + 1)
        self.ranks = np.full(0 if temperature is None else len(self.weights), -np.inf)
        self.assign_all(np.full(size, float(temperature is None)))

    def assign(self, arms: np.ndarray, values: np.ndarray) -> None:
        assign(self.weights, self.ranks, self.levels, self.temperature, arms, values)

    def assign_all(self, values: np.ndarray) -> None:
        self.assign(np.arange(self.size), np.ascontiguousarray(values))

    def draw(self, n: int, explore: float) -> np.ndarray:
        """n arms, each drawn uniformly instead with probability `explore`."""
        return draw(
            self.weights, self.ranks, self.levels, self.temperature, self.stream, self.size, n, explore
        )


@njit(inline="always")
def _counted(weight: float, rank: float, top: float, spill: float) -> float:
    """What a child adds to a parent of rank `top`."""
    return weight * ((rank == top) + spill * (rank == top - 1))


@njit(cache=True, error_model="numpy", fastmath={"reassoc", "nsz", "nnan"})
def assign(
    weights: np.ndarray,
    ranks: np.ndarray,
    levels: np.ndarray,
    temperature: float,
    arms: np.ndarray,
    values: np.ndarray,
) -> None:
    spill = _ONE_RANK_DOWN if temperature else 0.0
    nodes, count = np.empty(len(arms), np.int64), 0
    for row in range(len(arms)):
        arm, rank, weight = arms[row], values[row], 1.0
        if not len(ranks):
            weight = values[row]
        elif temperature:
            exponent = min(max(values[row] / temperature, -1e15), 1e15)
            rank = np.floor(exponent / _RANK_NATS)
            weight = math.exp(exponent - rank * _RANK_NATS)
        moved = weights[arm] != weight
        weights[arm] = weight
        if len(ranks):
            moved |= ranks[arm] != rank
            ranks[arm] = rank
        nodes[count] = arm
        count += moved  # an arm that keeps its value needs no walk up the tree
    for level in range(len(levels) - 1):
        changed, previous = 0, -1
        for row in range(count):
            parent = nodes[row] // FANOUT
            if parent == previous:
                continue
            nodes[changed] = previous = parent
            changed += 1
            # Unsigned positions spare the check for negative ones, so the loops vectorise.
            first, total = np.uint64(levels[level] + parent * FANOUT), 0.0
            if len(ranks):
                top = -np.inf
                for child in range(FANOUT):
                    top = max(top, ranks[first + np.uint64(child)])
                for child in range(FANOUT):
                    at = first + np.uint64(child)
                    total += _counted(weights[at], ranks[at], top, spill)
                ranks[levels[level + 1] + parent] = top
            else:
                for child in range(FANOUT):
                    total += weights[first + np.uint64(child)]
            weights[levels[level + 1] + parent] = total
        count = changed
        if levels[level + 1] - levels[level] <= count * FANOUT**2 and count > FANOUT:
            # Few nodes are left: visit each once, not once for every arm below it.
            count = (levels[level + 1] - levels[level]) // FANOUT
            nodes = np.empty(count, np.int64)
            for row in range(count):
                nodes[row] = row


@njit(cache=True, error_model="numpy")
def draw(
    weights: np.ndarray,
    ranks: np.ndarray,
    levels: np.ndarray,
    temperature: float,
    stream: np.ndarray,
    size: int,
    n: int,
    explore: float,
) -> np.ndarray:
    spill = _ONE_RANK_DOWN if temperature else 0.0
    nodes = np.zeros(n, np.int64)
    walks = 1 if len(ranks) and not temperature and weights[-1] == 1 else n  # a sole winner is found once
    for level in range(len(levels) - 2, -1, -1):
        for row in range(walks):
            parent, first = levels[level + 1] + nodes[row], np.uint64(levels[level] + nodes[row] * FANOUT)
            # Just short of the parent's weight, which was summed in another order.
            goal = uniform(stream) * weights[parent] * (1 - 1e-14)
            passed, total = 0, 0.0
            if len(ranks):
                for child in range(FANOUT - 1):
                    at = first + np.uint64(child)
                    total += _counted(weights[at], ranks[at], ranks[parent], spill)
                    passed += total <= goal
            else:
                for child in range(FANOUT - 1):
                    total += weights[first + np.uint64(child)]
                    passed += total <= goal
            nodes[row] = nodes[row] * FANOUT + passed
            if level:
                below = levels[level - 1] + nodes[row] * FANOUT
                for offset in (0, FANOUT // 2, FANOUT - 1):
                    prefetch(weights, below + offset)
                    if len(ranks):
                        prefetch(ranks, below + offset)
    winner = nodes[0]
    for row in range(n):
        if uniform(stream) < explore:
            nodes[row] = int(uniform(stream) * size)
        elif walks < n:
            nodes[row] = winner
    return nodes
