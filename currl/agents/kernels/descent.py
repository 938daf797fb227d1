"""From the pieces of a minibatch to a step of Adam."""

import math
from typing import Any

from currl.agents.kernels import places as at
from currl.agents.kernels.scalars import f32, inner, is_finite, merged

# Smaller numbers count as zero. Their products would be denormal, which many processors handle slowly.
_TINY = 1e-18


@inner
def clear(array: Any) -> None:
    for i in range(len(array)):
        array[i] = 0


@inner
def add(total: Any, part: Any) -> None:
    for i in range(len(total)):
        total[i] += part[i]


@inner
def add_tally(statistics: Any, gradient: Any, layout: Any, tally: Any) -> None:
    add(statistics, tally)
    if layout[at.LOG_STD] != at.CATEGORICAL:
        for j in range(len(tally) - at.STATISTICS):
            gradient[layout[at.LOG_STD] + j] += tally[at.STATISTICS + j]


@merged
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
def descend(storage: Any, steps: Any, settings: Any, statistics: Any) -> int:
    """End a minibatch, with a step unless there is a reason against one. Returns how it ended."""
    if statistics[at.KL] > settings[at.MAX_KL]:
        return at.REACHED_MAX_KL
    if not _adam(
        storage[at.PARAMETERS],
        storage[at.GRADIENT],
        storage[at.MEAN],
        storage[at.SQUARE],
        steps[0] + 1.0,
        settings,
    ):
        return at.NOT_FINITE
    for i in range(len(steps)):
        steps[i] += 1
    return at.FINISHED
