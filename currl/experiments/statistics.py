"""Summaries of scores over seeds or episodes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000


def mean_interval(values: ArrayLike, confidence: float = 0.95) -> tuple[float, float, float]:
    """The mean, and the ends of Student's interval for it. One value gives no width."""
    from scipy.special import stdtrit

    sample = np.asarray(values, float)
    mean, n = float(sample.mean()), len(sample)
    half_width = float(stdtrit(n - 1, (1 + confidence) / 2) * sample.std(ddof=1) / np.sqrt(n)) if n > 1 else 0
    return mean, mean - half_width, mean + half_width


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half, along the last axis."""
    quarter = values.shape[-1] // 4
    return np.sort(values)[..., quarter : values.shape[-1] - quarter].mean(axis=-1)


def censored_median(values: np.ndarray) -> np.ndarray:
    """Along the last axis. A run that never got there is infinite, and so is a median that depends on one."""
    return np.median(values, axis=-1)


def bootstrap(values: ArrayLike, statistic: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float, float]:
    """A statistic of the runs, and the ends of its 95% percentile interval."""
    sample = np.asarray(values, float)
    resampled = statistic(np.random.default_rng(0).choice(sample, (RESAMPLES, len(sample))))
    # SciPy's bootstrap interpolates between resamples, which turns a censored end into NaN.
    low, high = np.quantile(resampled, [0.025, 0.975], method="nearest")
    return float(statistic(sample)), float(low), float(high)


def mean_band(curves: np.ndarray) -> np.ndarray:
    """From (runs, points): the mean at each point and the ends of its 95% bootstrap interval, (3, points)."""
    n = len(curves)
    weights = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES) / n
    return np.vstack([curves.mean(axis=0), np.quantile(weights @ curves, [0.025, 0.975], axis=0)])


def paired_p_value(differences: ArrayLike) -> float:
    """Student's two-sided test that paired differences have a mean of zero."""
    from scipy.special import stdtr

    sample = np.asarray(differences, float)
    if len(sample) < 2 or not sample.any():
        return 1.0
    error = sample.std(ddof=1) / np.sqrt(len(sample))
    return float(2 * stdtr(len(sample) - 1, -abs(sample.mean()) / error)) if error else 0.0


def holm(p_values: ArrayLike) -> np.ndarray:
    """P-values raised so that, over all the tests together, a false finding has the chance that one had."""
    raw = np.asarray(p_values, float)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(adjusted, 1)


def mean_under_curve(steps: np.ndarray, scores: np.ndarray, total_steps: int) -> float:
    """The area under a learning curve, per step. A run that stopped early keeps its last score."""
    knots = np.append(steps[steps < total_steps], total_steps)
    heights = np.interp(knots, steps, scores)
    return float(np.diff(knots) @ (heights[1:] + heights[:-1]) / 2 / total_steps)
