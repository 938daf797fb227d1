"""Sampling actions."""

import math
from typing import Any

from currl.agents.kernels import places as at
from currl.agents.kernels.distributions import (
    HALF_LOG_TAU,
    softmax,
)
from currl.agents.kernels.network import forward, gather
from currl.agents.kernels.scalars import entry, is_finite
from currl.agents.tiles import BLOCK


@entry
def act(
    parameters: Any,
    layers: Any,
    layout: Any,
    sheet: Any,
    categories: Any,
    observations: Any,
    order: Any,
    noise: Any,
    results: Any,
) -> bool:
    """Fill `results` (2, n) with values and log-probabilities; false if one is not finite.

    `noise` (n, actions) is uniform for a categorical policy and normal otherwise. It becomes the actions.
    """
    values, slopes = sheet[0], sheet[1]
    first, last, log_std = layout[at.FIRST_OUTPUT], layout[at.VALUE], layout[at.LOG_STD]
    finite = True
    for start in range(0, len(observations), BLOCK):
        n = min(BLOCK, len(observations) - start)
        gather(values, last + 1, observations, categories, order, start, n)
        forward(parameters, layers, values, n)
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
                    finite &= is_finite(noise[start + i, j])
        for i in range(n):
            results[0, start + i], results[1, start + i] = values[last, i], values[at.LOG_PROB, i]
            finite &= is_finite(values[last, i] + values[at.LOG_PROB, i])
    return finite
