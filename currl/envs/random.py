"""A random stream for each row of a batched environment, usable inside kernels."""

import numpy as np
from numba import njit

from currl.splitmix import random_unit


def seed_streams(seed: int | None, n: int) -> np.ndarray:
    """(n,) uint64 stream states; row i depends on `seed + i` alone."""
    first = int(np.random.default_rng().integers(2**62)) if seed is None else seed
    return np.arange(n, dtype=np.uint64) + np.uint64(first % 2**63)


@njit(cache=True)
def random_below(streams: np.ndarray, row: int, bound: int) -> int:
    return int(random_unit(streams, row) * bound)
