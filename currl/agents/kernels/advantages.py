"""Generalised advantage estimation (Schulman et al., 2016)."""

from typing import Any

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
