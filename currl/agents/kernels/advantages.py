"""Generalised advantage estimation (Schulman et al., 2016), and the records that an update reads."""

from typing import Any

import numpy as np

from currl.agents.kernels.scalars import entry, f32


@entry
def estimate_advantages(
    rewards: Any,
    values: Any,
    starts: Any,
    last_values: Any,
    last_starts: Any,
    gamma: float,
    lam: float,
    out: Any,
) -> None:
    """Fill `out`, from (n_steps, n_envs) arrays."""
    following_values, following_starts = last_values, last_starts
    for step in range(len(rewards) - 1, -1, -1):
        for i in range(rewards.shape[1]):
            carried = out[step + 1, i] if step + 1 < len(rewards) else f32(0)
            future = f32(gamma) * (following_values[i] + f32(lam) * carried)
            out[step, i] = rewards[step, i] - values[step, i] + (f32(1) - following_starts[i]) * future
        following_values, following_starts = values[step], starts[step]


@entry
def fill_records(
    advantages: Any, returns: Any, values: Any, log_probs: Any, counted: Any, records: Any
) -> float:
    """Copy flat arrays into the first four columns.

    Returns the share of the returns' variance that the values explain, over the steps that are `counted`.
    """
    for i in range(len(records)):
        records[i, 0], records[i, 1] = advantages[i], returns[i]
        records[i, 2], records[i, 3] = values[i], log_probs[i]
    first = 0
    while first < len(records) - 1 and not counted[first]:
        first += 1
    n = total = squares = error_total = error_squares = 0.0
    for i in range(len(records)):  # measured from the first, so that large means cancel nothing
        weight = 1.0 if counted[i] else 0.0
        change = weight * (np.float64(returns[i]) - returns[first])
        error = change - weight * (np.float64(values[i]) - values[first])
        n, total, squares = n + weight, total + change, squares + change * change
        error_total, error_squares = error_total + error, error_squares + error * error
    spread = n * squares - total * total
    return 1 - (n * error_squares - error_total * error_total) / spread if spread > 0 else np.nan
