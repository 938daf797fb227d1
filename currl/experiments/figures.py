"""A comparison's figures. A panel stacks all arms in one image, so that many cost little more than few."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from currl.experiments.arms import BASELINE
from currl.experiments.comparison import Comparison
from currl.experiments.pooling import PooledMastery
from currl.experiments.verdict import short_number

PANELS_ACROSS = 3
_GAP = 0.08  # between stacked arms, as a share of an arm's height
_LINE_STYLES = ("-", "--", ":", "-.")
_MOST_LABELLED_ARMS = 8
_TASKS_A_CELL = 8
_FEWEST_PERIODS = 4


def learning_curves(comparison: Comparison) -> Figure:
    figure = Figure(figsize=(9, max(4.2, 0.22 * len(comparison.arms) + 0.8)), layout="constrained")
    axes = figure.subplots()
    colours = [colour for at, colour in enumerate(colormaps["tab10"].colors) if at != 7]  # type: ignore[attr-defined]
    lines, labels = [], []
    for position, arm in enumerate(comparison.arms):
        if (band := comparison.bands[arm.name]) is not None:
            colour = "0.35" if arm.name == BASELINE else colours[position % len(colours)]
            style = _LINE_STYLES[position // len(colours) % len(_LINE_STYLES)]
            lines += axes.plot(band[0], band[1], style, color=colour, linewidth=2)
            axes.fill_between(band[0], band[2], band[3], color=colour, alpha=0.18, linewidth=0)
            labels.append(arm.name)
    if (threshold := comparison.arms[0].config.threshold) is not None:
        lines.append(axes.axhline(threshold, color="black", linewidth=0.8, linestyle=":"))
        labels.append("threshold")
    figure.legend(lines, labels, loc="outside right upper", frameon=False)
    axes.set(ylabel="score on the target", xlim=(0, comparison.horizon))
    axes.spines[["top", "right"]].set_visible(False)
    _steps_axis(axes)
    return figure


def sampling(
    shares: Mapping[str, Mapping[str, tuple[list[str], np.ndarray]]],
    names: list[str],
    horizon: int,
    episodes: int,
) -> Figure:
    """`shares` is by arm and then by dimension. Each of `names` gets a panel, blank for arms that lack it.

    Where an arm has as few as `episodes`, periods are merged, so that chance does not look like a pattern.
    """
    figure = Figure(
        figsize=(2.5 + 3.4 * len(names), 1.1 + _arm_inches(len(shares), 1.2) * len(shares)),
        layout="constrained",
    )
    for position, (axes, name) in enumerate(
        zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True)
    ):
        labels, table = next(each[name] for each in shares.values() if name in each)
        blocks = {
            arm: each[name][1] * len(labels) if name in each and each[name][0] == labels else np.nan * table
            for arm, each in shares.items()
        }
        periods = max(episodes // (_TASKS_A_CELL * len(labels)), _FEWEST_PERIODS)
        blocks = {arm: _merged(block, periods) for arm, block in blocks.items()}
        top = max(2.0, float(np.nanquantile(np.concatenate(list(blocks.values())), 0.995)))
        ticks = np.unique(np.linspace(0, len(labels) - 1, 4).round().astype(int))
        image = _stack(
            axes, blocks, labels, ticks, horizon, position == 0, cmap="magma", norm=PowerNorm(0.6, 0, top)
        )
        figure.colorbar(
            image,
            aspect=30,
            location="top",
            ticks=MaxNLocator(4),
            label=f"{name}: tasks, as a multiple of an even share",
        )
    return figure


def _merged(block: np.ndarray, periods: int) -> np.ndarray:
    """(bins, at most `periods`): the means of equally many neighbouring columns, leaving out NaN."""
    periods = max(
        count for count in range(1, block.shape[1] + 1) if block.shape[1] % count == 0 and count <= periods
    )
    return np.ma.masked_invalid(block).reshape(len(block), periods, -1).mean(axis=2).filled(np.nan)


def mastery(pooled: Mapping[str, PooledMastery], horizon: int) -> Figure:
    labels = next(iter(pooled.values())).labels
    inches = _arm_inches(len(pooled), max(0.16 * len(labels), 1))
    figure = Figure(figsize=(9.5, 1.1 + inches * len(pooled)), layout="constrained")
    blocks = {arm: each.means for arm, each in pooled.items()}
    image = _stack(figure.subplots(), blocks, labels, np.arange(len(labels)), horizon, True, cmap="viridis")
    figure.colorbar(image, aspect=50, location="top", label="score on fixed tasks")
    return figure


def _arm_inches(arms: int, roomy: float) -> float:
    return roomy if arms <= _MOST_LABELLED_ARMS else min(0.5, 100 / arms)


def _stack(
    axes: Axes,
    blocks: Mapping[str, np.ndarray],
    labels: list[str],
    ticks: np.ndarray,
    horizon: int,
    name_arms: bool,
    **colours: Any,
) -> Any:
    """Draw each arm's (bins, periods) block, the first arm on top and each block's first bin lowest."""
    repeats = -(-24 // len(labels))  # so that the gap can be thin beside few bins
    height = repeats * len(labels)
    pitch = height + max(round(_GAP * height), 1)
    mosaic = np.full((len(blocks), pitch, next(iter(blocks.values())).shape[1]), np.nan)
    mosaic[::-1, :height] = np.array(list(blocks.values())).repeat(repeats, axis=1)
    mosaic = mosaic.reshape(-1, mosaic.shape[2])[: height - pitch]
    extent = (0, horizon, 0, len(mosaic))
    image = axes.imshow(mosaic, origin="lower", extent=extent, aspect="auto", interpolation="none", **colours)
    floors = pitch * np.arange(len(blocks))[::-1]
    labelled = floors if len(blocks) <= _MOST_LABELLED_ARMS else floors[:0]
    places = (labelled[:, None] + (ticks + 0.5) * repeats).ravel()
    axes.yaxis.tick_right()
    axes.set_yticks(places, [labels[at] for at in ticks] * len(labelled), fontsize=8)
    for arm, floor in zip(blocks if name_arms else (), floors, strict=False):
        axes.text(
            -0.02, floor + height / 2, arm, ha="right", va="center", transform=axes.get_yaxis_transform()
        )
    axes.spines[:].set_visible(False)
    _steps_axis(axes)
    return image


def _steps_axis(axes: Axes) -> None:
    axes.set_xlabel("steps")
    axes.locator_params("x", nbins=5)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
