"""A random stream for each row of a batched environment (SplitMix64), usable inside kernels."""

import numpy as np
from numba import njit, uint64


def seed_streams(seed: int | None, n: int) -> np.ndarray:
    """(n,) uint64 stream states; row i depends on `seed + i` alone."""
    first = int(np.random.default_rng().integers(2**62)) if seed is None else seed
    return np.arange(n, dtype=np.uint64) + np.uint64(first % 2**63)


@njit(cache=True)
def random_unit(streams: np.ndarray, row: int) -> float:
    """The row's next number in [0, 1)."""
    streams[row] += uint64(0x9E3779B97F4A7C15)
    bits = streams[row]
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> uint64(31))) >> uint64(11)) * 2.0**-53


@njit(cache=True)
def random_below(streams: np.ndarray, row: int, bound: int) -> int:
    return int(random_unit(streams, row) * bound)
