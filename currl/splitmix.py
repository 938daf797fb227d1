"""SplitMix64 (Steele et al., 2014): a generator whose whole state is one number, for use inside kernels."""

import numpy as np
from numba import njit, uint64


@njit(cache=True)
def random_unit(streams: np.ndarray, row: int) -> float:
    """The next number in [0, 1) of one of the uint64 `streams`."""
    streams[row] += uint64(0x9E3779B97F4A7C15)
    bits = streams[row]
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> uint64(31))) >> uint64(11)) * 2.0**-53
