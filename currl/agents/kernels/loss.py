"""PPO's loss on a sheet of outputs, and its slopes."""

import math
from typing import Any

import numpy as np

from currl.agents.kernels import places as at
from currl.agents.kernels.distributions import (
    categorical_log_probs,
    categorical_slopes,
    gaussian_log_probs,
    gaussian_slopes,
)
from currl.agents.kernels.scalars import exp, f32, inner, merged


@merged
def _surrogate(values: Any, n: int, mean: Any, scale: Any, share: Any, clip: Any, tally: Any) -> None:
    """The clipped objective. PULL becomes the loss's slope at each action's log-probability."""
    loss = kl = clipped = entropy = f32(0)
    low, high = f32(1) - clip, f32(1) + clip
    for i in range(n):
        advantage = (values[at.ADVANTAGE, i] - mean) * scale
        log_ratio = values[at.LOG_PROB, i] - values[at.OLD_LOG_PROB, i]
        ratio = exp(log_ratio)
        bounded = low if ratio < low else (high if ratio > high else ratio)
        free, held = advantage * ratio, advantage * bounded
        values[at.PULL, i] = f32(0) if held < free else -free * share
        loss -= held if held < free else free
        kl += ratio - f32(1) - log_ratio
        clipped += f32(1) if bounded != ratio else f32(0)
        entropy += values[at.ENTROPY, i]
    tally[at.POLICY_LOSS] += loss * share
    tally[at.KL] += kl * share
    tally[at.CLIP_FRACTION] += clipped * share
    tally[at.ENTROPY_LOSS] -= entropy * share


@merged
def _value_slopes(values: Any, slopes: Any, row: int, n: int, clip: Any, weight: Any) -> Any:
    """Returns the sum of squared errors."""
    loss = f32(0)
    for i in range(n):
        value, old = values[row, i], values[at.OLD_VALUE, i]
        held = abs(value - old) > clip
        error = ((old + clip if value > old else old - clip) if held else value) - values[at.RETURN, i]
        slopes[row, i] = f32(0) if held else f32(2) * weight * error
        loss += error * error
    return loss


@inner
def loss_weights(records: Any, order: Any, settings: Any) -> tuple[Any, Any, Any]:
    """The minibatch's mean advantage, one over the advantages' deviation, and one over its size."""
    n = len(order)
    if settings[at.NORMALIZE] == 0 or n == 1:
        return f32(0), f32(1), f32(1 / n)
    origin = np.float64(records[order[0], 0])
    total = squares = 0.0
    for i in range(n):
        offset = records[order[i], 0] - origin
        total += offset
        squares += offset * offset
    deviation = math.sqrt(abs(squares - total * total / n) / (n - 1))
    return f32(origin + total / n), f32(1 / (deviation + 1e-8)), f32(1 / n)


@inner
def loss_slopes(
    parameters: Any, layout: Any, values: Any, slopes: Any, n: int, weights: Any, settings: Any, tally: Any
) -> None:
    """From n columns of outputs and records to the slopes at those outputs. Adds their share to `tally`."""
    first, last, log_std = layout[at.FIRST_OUTPUT], layout[at.VALUE], layout[at.LOG_STD]
    mean, scale, share = weights
    bonus, value_weight = f32(settings[at.ENTROPY_WEIGHT]) * share, f32(settings[at.VALUE_WEIGHT]) * share
    for i in range(n):
        values[at.LOG_PROB, i] = values[at.ENTROPY, i] = 0
    if log_std == at.CATEGORICAL:
        categorical_log_probs(values, slopes, first, last, n)
    else:
        gaussian_log_probs(values, first, last, n, parameters, log_std)
    _surrogate(values, n, mean, scale, share, f32(settings[at.CLIP]), tally)
    if log_std == at.CATEGORICAL:
        categorical_slopes(values, slopes, first, last, n, bonus)
    else:
        for j in range(last - first):
            slope = gaussian_slopes(values, slopes, first + j, n, parameters[log_std + j])
            tally[at.STATISTICS + j] += slope - bonus * n
    value_clip = f32(settings[at.VALUE_CLIP])
    tally[at.VALUE_LOSS] += share * _value_slopes(values, slopes, last, n, value_clip, value_weight)
