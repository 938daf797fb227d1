"""Which columns a progressive policy relies on: the average Fisher sensitivity of Rusu et al. (2016)."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from stable_baselines3.common.utils import obs_as_tensor

from currl.agents.progressive import ProgressivePolicy

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def fisher_sensitivity(policy: ProgressivePolicy, observations: Any) -> np.ndarray:
    """(hidden layers, columns), each row summing to 1, for the serving column on its task's observations.

    A feature's F is the mean square of ∂ log π(a|s) / ∂ĥ, with ĥ the feature over its deviation. It is
    shared out among the columns, and the shares are averaged over the layer. A map is one feature.
    """
    policy.set_training_mode(False)
    with torch.enable_grad():
        inputs = policy.inputs(obs_as_tensor(observations, policy.device)).detach().requires_grad_()
        columns = policy.network.trace(inputs, policy.column)
        distribution = policy.distribution_of(columns[-1].pop())
        hidden = [value for column in columns for value in column]
        # Rows do not mix, so the slope of the sum at a row is that row's own.
        slopes = torch.autograd.grad(distribution.log_prob(distribution.sample().detach()).sum(), hidden)
    fishers = [
        _by_feature(slope).square().mean(1) * _by_feature(value.detach()).var(1, correction=0)
        for slope, value in zip(slopes, hidden, strict=True)
    ]
    depth, shares = len(columns[0]), []
    for layer in range(depth):
        fisher = torch.stack(fishers[layer::depth]).double()  # (columns, features)
        total = fisher.sum(0)
        shares.append((fisher / total)[:, total > 0].mean(1))  # a feature dead in every column has no shares
    return torch.stack(shares).cpu().numpy()


def _by_feature(values: torch.Tensor) -> torch.Tensor:
    return values.transpose(0, 1).flatten(1)


def heat_map(
    panel: Axes, values: np.ndarray, rows: Sequence[str], columns: Sequence[str], title: str, **colours: Any
) -> None:
    """Percentages, written in their cells. `colours` go to `imshow`."""
    image = panel.imshow(100 * values, aspect="auto", **colours)
    for (row, column), value in np.ndenumerate(100 * values):
        if np.isfinite(value):
            is_dark = np.mean(image.to_rgba(np.array([value]))[0, :3]) < 0.5
            panel.text(column, row, f"{value:.0f}", ha="center", va="center", color="w" if is_dark else "k")
    panel.set_xticks(range(len(columns)), columns, rotation=30, ha="right", parse_math=False)
    panel.set_yticks(range(len(rows)), [textwrap.fill(row, 10) for row in rows], parse_math=False)
    panel.set_title(title, fontsize=10, parse_math=False)


def draw_sensitivity(panel: Axes, shares: np.ndarray, columns: Sequence[str], title: str) -> None:
    layers = [f"layer {number + 1}" for number in range(len(shares))]
    heat_map(panel, shares[::-1], layers[::-1], columns, title, cmap="Blues", vmin=0, vmax=100)
