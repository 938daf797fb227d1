"""Categorical and Gaussian actions: samples, log-probabilities, entropies, and the slopes of those."""

import math
from typing import Any

from currl.agents.kernels import places as at
from currl.agents.kernels.scalars import exp, f32, inner, is_finite, log, merged

HALF_LOG_TAU = 0.5 * math.log(math.tau)


@inner
def softmax(values: Any, slopes: Any, first: int, last: int, n: int) -> None:
    """Turn logits into log-probabilities, and put the probabilities into their slopes' place."""
    for i in range(n):
        values[at.LOG_TOTAL, i] = values[first, i]
        values[at.TOTAL, i] = 0
    for row in range(first + 1, last):
        for i in range(n):
            top, logit = values[at.LOG_TOTAL, i], values[row, i]
            values[at.LOG_TOTAL, i] = logit if logit > top else top
    for row in range(first, last):
        for i in range(n):
            logit = values[row, i] - values[at.LOG_TOTAL, i]
            weight = exp(logit)
            values[row, i], slopes[row, i] = logit, weight
            values[at.TOTAL, i] += weight
    for i in range(n):
        values[at.LOG_TOTAL, i] = log(values[at.TOTAL, i])
    for row in range(first, last):
        for i in range(n):
            values[row, i] -= values[at.LOG_TOTAL, i]
            slopes[row, i] /= values[at.TOTAL, i]


@inner
def draw(parameters: Any, layout: Any, values: Any, slopes: Any, choices: Any, start: int, n: int) -> None:
    """Sample from n columns of outputs, for the rows of `choices` from `start` on.

    `choices` is (noise, results). The noise (rows, actions) is uniform for a categorical policy and normal
    otherwise, and becomes the actions. `results` (2, rows) gets the values and the log-probabilities.
    """
    noise, results = choices
    first, last, log_std = layout[at.FIRST_OUTPUT], layout[at.VALUE], layout[at.LOG_STD]
    if log_std == at.CATEGORICAL:
        softmax(values, slopes, first, last, n)
        for i in range(n):
            remaining, action = noise[start + i, 0], 0
            for row in range(first, last - 1):
                remaining -= slopes[row, i]
                action += remaining >= 0
            noise[start + i, 0] = action
            values[at.LOG_PROB, i] = values[first + action, i]
    else:
        for i in range(n):
            values[at.LOG_PROB, i] = 0
        for j in range(last - first):
            std, constant = math.exp(parameters[log_std + j]), parameters[log_std + j] + HALF_LOG_TAU
            for i in range(n):
                z = noise[start + i, j]
                noise[start + i, j] = values[first + j, i] + std * z
                values[at.LOG_PROB, i] -= 0.5 * z * z + constant
    for i in range(n):
        results[0, start + i], results[1, start + i] = values[last, i], values[at.LOG_PROB, i]


@inner
def all_finite(table: Any) -> bool:
    finite = True
    for number in table.flat:
        finite &= is_finite(number)
    return finite


@merged
def categorical_log_probs(values: Any, slopes: Any, first: int, last: int, n: int) -> None:
    softmax(values, slopes, first, last, n)
    for row in range(first, last):
        action = f32(row - first)
        for i in range(n):
            log_prob = values[row, i]
            values[at.LOG_PROB, i] += log_prob if values[at.ACTION, i] == action else f32(0)
            values[at.ENTROPY, i] -= slopes[row, i] * log_prob


@merged
def categorical_slopes(values: Any, slopes: Any, first: int, last: int, n: int, bonus: Any) -> None:
    for row in range(first, last):
        action = f32(row - first)
        for i in range(n):
            pull = values[at.PULL, i]
            slope = slopes[row, i] * (bonus * (values[row, i] + values[at.ENTROPY, i]) - pull)
            slopes[row, i] = slope + (pull if values[at.ACTION, i] == action else f32(0))


@merged
def gaussian_log_probs(values: Any, first: int, last: int, n: int, parameters: Any, log_std: int) -> None:
    """Also turns each mean into its action's z-score."""
    for j in range(last - first):
        precision, constant = math.exp(-parameters[log_std + j]), parameters[log_std + j] + f32(HALF_LOG_TAU)
        for i in range(n):
            z = (values[at.ACTION + j, i] - values[first + j, i]) * precision
            values[first + j, i] = z
            values[at.LOG_PROB, i] -= f32(0.5) * z * z + constant
            values[at.ENTROPY, i] += f32(0.5) + constant


@merged
def gaussian_slopes(values: Any, slopes: Any, row: int, n: int, log_std: Any) -> Any:
    """For one action dimension. Returns the objective's slope at `log_std`."""
    precision, total = math.exp(-log_std), f32(0)
    for i in range(n):
        z, pull = values[row, i], values[at.PULL, i]
        slopes[row, i] = pull * z * precision
        total += pull * (z * z - f32(1))
    return total
