"""Summaries of scores over seeds or episodes."""

import numpy as np
from numpy.typing import ArrayLike


def mean_interval(values: ArrayLike, confidence: float = 0.95) -> tuple[float, float, float]:
    """The mean, and the ends of Student's interval for it. One value gives no width."""
    from scipy.special import stdtrit

    sample = np.asarray(values, float)
    mean, n = float(sample.mean()), len(sample)
    half_width = float(stdtrit(n - 1, (1 + confidence) / 2) * sample.std(ddof=1) / np.sqrt(n)) if n > 1 else 0
    return mean, mean - half_width, mean + half_width
