"""An epoch of PPO: the loss, its gradient and Adam."""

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
from currl.agents.kernels.network import backward, forward, gather
from currl.agents.kernels.scalars import entry, exp, f32, inner, is_finite
from currl.agents.tiles import BLOCK, TILE_COLUMNS

# Smaller numbers count as zero. Their products would be denormal, which many processors handle slowly.
_TINY = 1e-18


@inner
def _surrogate(values: Any, n: int, mean: Any, scale: Any, share: Any, clip: Any, statistics: Any) -> None:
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
    statistics[at.POLICY_LOSS] += loss * share
    statistics[at.KL] += kl * share
    statistics[at.CLIP_FRACTION] += clipped * share
    statistics[at.ENTROPY_LOSS] -= entropy * share


@inner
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
def _adam(parameters: Any, gradient: Any, mean: Any, square: Any, step: float, settings: Any) -> bool:
    """Clip the gradient and take a step, unless it is not finite."""
    total = f32(0)
    for i in range(len(gradient)):
        slope = f32(0) if abs(gradient[i]) < f32(_TINY) else gradient[i]
        total += slope * slope
    if not is_finite(total):
        return False
    scale = f32(min(1.0, settings[at.MAX_NORM] / (math.sqrt(total) + 1e-6)))
    beta1, beta2, eps = settings[at.BETA1], settings[at.BETA2], f32(settings[at.EPS])
    rate, correction = f32(settings[at.RATE] / (1 - beta1**step)), f32(1 / math.sqrt(1 - beta2**step))
    gain1, gain2 = f32(1 - beta1), f32(1 - beta2)
    for i in range(len(gradient)):
        slope = gradient[i] * scale
        slope = f32(0) if abs(slope) < f32(100 * _TINY) else slope
        m, v = mean[i] + gain1 * (slope - mean[i]), square[i] + gain2 * (slope * slope - square[i])
        gradient[i] = slope
        mean[i] = f32(0) if abs(m) < f32(_TINY) else m
        square[i] = f32(0) if v < f32(_TINY * _TINY) else v
        parameters[i] -= rate * m / (math.sqrt(v) * correction + eps)
    return True


@inner
def _standardiser(records: Any, order: Any, begin: int, end: int) -> tuple[Any, Any]:
    """The mean of a minibatch's advantages, and one over their deviation."""
    origin = np.float64(records[order[begin], 0])
    total = squares = 0.0
    for i in range(begin, end):
        offset = records[order[np.uint64(i)], 0] - origin
        total += offset
        squares += offset * offset
    n = end - begin
    return f32(origin + total / n), f32(1 / (math.sqrt(abs(squares - total * total / n) / (n - 1)) + 1e-8))


@entry
def train_epoch(
    storage: Any,
    steps: Any,
    layers: Any,
    layout: Any,
    sheet: Any,
    categories: Any,
    observations: Any,
    records: Any,
    plain: Any,
    order: Any,
    batch_size: int,
    settings: Any,
    statistics: Any,
) -> tuple[int, int]:
    """One pass over `order`. Returns how many rows of `statistics` it filled, and why it ended.

    `storage` is (4, size): parameters, gradient and Adam's two moments. `plain` is a zero a record field.
    """
    parameters, gradient, values, slopes = storage[0], storage[1], sheet[0], sheet[1]
    first, last, log_std = layout[at.FIRST_OUTPUT], layout[at.VALUE], layout[at.LOG_STD]
    for batch in range(len(statistics)):
        begin, end = batch * batch_size, min((batch + 1) * batch_size, len(order))
        share, totals = f32(1 / (end - begin)), statistics[batch]
        bonus = f32(settings[at.ENTROPY_WEIGHT]) * share
        mean, scale = f32(0), f32(1)
        if settings[at.NORMALIZE] != 0 and end - begin > 1:
            mean, scale = _standardiser(records, order, begin, end)
        for i in range(len(gradient)):
            gradient[i] = 0
        for start in range(begin, end, BLOCK):
            n = min(BLOCK, end - start)
            gather(values, last + 1, observations, categories, order, start, n)
            gather(values, np.int64(at.ADVANTAGE), records, plain, order, start, n)
            forward(parameters, layers, values, n)
            for i in range(n):
                values[at.LOG_PROB, i] = values[at.ENTROPY, i] = 0
            if log_std == at.CATEGORICAL:
                categorical_log_probs(values, slopes, first, last, n)
            else:
                gaussian_log_probs(values, first, last, n, parameters, log_std)
            _surrogate(values, n, mean, scale, share, f32(settings[at.CLIP]), totals)
            if log_std == at.CATEGORICAL:
                categorical_slopes(values, slopes, first, last, n, bonus)
            else:
                for j in range(last - first):
                    slope = gaussian_slopes(values, slopes, first + j, n, parameters[log_std + j])
                    gradient[log_std + j] += slope - bonus * n
            weight = f32(settings[at.VALUE_WEIGHT]) * share
            totals[at.VALUE_LOSS] += share * _value_slopes(
                values, slopes, last, n, f32(settings[at.VALUE_CLIP]), weight
            )
            for row in range(first, last + 1):  # columns that only fill the last tile must add nothing
                for i in range(n, n + -n % TILE_COLUMNS):
                    slopes[row, i] = 0
            backward(parameters, gradient, layers, values, slopes, n)
        if totals[at.KL] > settings[at.MAX_KL]:
            return batch + 1, at.REACHED_MAX_KL
        if not _adam(parameters, gradient, storage[2], storage[3], steps[0] + 1.0, settings):
            return batch + 1, at.NOT_FINITE
        for i in range(len(steps)):
            steps[i] += 1
    return len(statistics), at.FINISHED
