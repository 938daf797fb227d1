"""Mixtures of full-covariance Gaussians, fitted by EM to a few hundred points.

At this size scikit-learn's `GaussianMixture` spends nearly all its time outside the arithmetic. Points are
columns here, so that every inner loop runs along them and is vectorised.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

VARIANCE_FLOOR = 1e-4  # added to each variance: the points are meant to lie in the unit cube
_MAX_ITERATIONS = 30
_TOLERANCE = 0.01  # on a point's mean log-likelihood
_FAST = {"reassoc", "contract", "nsz", "arcp", "nnan"}


class Mixture(NamedTuple):
    aic: float
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, width)
    factors: np.ndarray  # (components, width, width): lower Cholesky factors of the covariances


def fit_mixture(points: np.ndarray, components: int, rng: np.random.Generator) -> Mixture:
    """Fit to (n, width) points, from a k-means++ start."""
    n, width = points.shape
    columns, shares = np.ascontiguousarray(points.T), np.zeros((components, n))
    weights, means = np.empty(components), np.empty((components, width))
    factors, scratch = np.zeros((components, width, width)), np.empty((width + 1, n))
    _share_by_nearest_centre(columns, rng.random(components), shares, scratch[0])
    log_likelihood = _expectation_maximisation(columns, shares, weights, means, factors, scratch)
    parameters = components * (1 + width + width * (width + 1) // 2) - 1
    return Mixture(2 * (parameters - log_likelihood), weights, means, factors)


@njit(cache=True)
def _share_by_nearest_centre(
    columns: np.ndarray, draws: np.ndarray, shares: np.ndarray, gaps: np.ndarray
) -> None:
    """Each centre is a point, drawn in proportion to its squared distance from the centres so far."""
    width, n = columns.shape
    owners, centre = np.zeros(n, np.int64), int(draws[0] * n)
    for component in range(len(draws)):
        if component:
            left, centre = draws[component] * gaps.sum(), 0
            while centre < n - 1 and left >= gaps[centre]:
                left -= gaps[centre]
                centre += 1
        for point in range(n):
            gap = 0.0
            for axis in range(width):
                gap += (columns[axis, point] - columns[axis, centre]) ** 2
            if component == 0 or gap < gaps[point]:
                gaps[point], owners[point] = gap, component
    for point in range(n):
        shares[owners[point], point] = 1


@njit(cache=True, fastmath=_FAST, error_model="numpy")
def _expectation_maximisation(
    columns: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Fills in the parameters, and returns the points' log-likelihood under them."""
    width, n = columns.shape
    log_likelihood = 0.0
    for iteration in range(_MAX_ITERATIONS):
        for component in range(len(shares)):
            share, factor = shares[component], factors[component]
            weights[component] = _fit_gaussian(columns, share, means[component], factor, scratch)
            _log_density(scratch, factor, weights[component], share)
        before = log_likelihood
        log_likelihood = _normalise(shares, scratch[0], scratch[1]) - n * width * np.log(2 * np.pi) / 2
        if iteration and log_likelihood - before < _TOLERANCE * n:
            break
    return log_likelihood


@njit(fastmath=_FAST, error_model="numpy")
def _fit_gaussian(
    columns: np.ndarray, share: np.ndarray, mean: np.ndarray, factor: np.ndarray, offsets: np.ndarray
) -> float:
    """Returns the component's weight, and leaves the points' `offsets` from its mean."""
    width, n = columns.shape
    count = 1e-12  # a component may have no points
    for point in range(n):
        count += share[point]
    for axis in range(width):
        total = 0.0
        for point in range(n):
            total += share[point] * columns[axis, point]
        mean[axis] = centre = total / count
        for point in range(n):
            offsets[axis, point] = columns[axis, point] - centre
        for other in range(axis + 1):  # a row of the covariance, and from it that row of its factor
            total = 0.0
            for point in range(n):
                total += share[point] * offsets[axis, point] * offsets[other, point]
            rest = total / count
            for earlier in range(other):
                rest -= factor[axis, earlier] * factor[other, earlier]
            on_diagonal = other == axis
            factor[axis, other] = (
                np.sqrt(rest + VARIANCE_FLOOR) if on_diagonal else rest / factor[other, other]
            )
    return count / n


@njit(fastmath=_FAST, error_model="numpy")
def _log_density(offsets: np.ndarray, factor: np.ndarray, weight: float, out: np.ndarray) -> None:
    """Of the weighted Gaussian, but for its 2π. Whitens the `offsets` in place."""
    n, constant = len(out), np.log(weight)
    for axis in range(len(factor)):
        constant -= np.log(factor[axis, axis])
    for point in range(n):
        out[point] = constant
    for axis in range(len(factor)):
        for other in range(axis):
            slope = factor[axis, other]
            for point in range(n):
                offsets[axis, point] -= slope * offsets[other, point]
        scale = 1 / factor[axis, axis]
        for point in range(n):
            offsets[axis, point] *= scale
            out[point] -= 0.5 * offsets[axis, point] ** 2


@njit(fastmath=_FAST, error_model="numpy")
def _normalise(shares: np.ndarray, tops: np.ndarray, totals: np.ndarray) -> float:
    """Turns each column of log-densities into shares. Returns the sum of the columns' log-sum-exps."""
    components, n = shares.shape
    for point in range(n):
        tops[point], totals[point] = shares[0, point], 0
    for component in range(1, components):
        for point in range(n):
            tops[point] = max(tops[point], shares[component, point])
    for component in range(components):
        for point in range(n):
            # exp(x) as (1 + x/2¹²)^(2¹²): within 1e-4, and unlike a call of `exp` it is vectorised.
            power = 1 + max(shares[component, point] - tops[point], -100.0) / 4096
            for _ in range(12):
                power *= power
            shares[component, point] = power
            totals[point] += power
    for component in range(components):
        for point in range(n):
            shares[component, point] /= totals[point]
    log_likelihood = 0.0
    for point in range(n):
        log_likelihood += tops[point] + np.log(totals[point])
    return log_likelihood
