"""Measurements over seeds, in words and in plots. Every interval is Student's, at 95%."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from currl.experiments.reproductions._running import Curve
from currl.experiments.statistics import mean_interval

_UNITS = {"k": (1e3, ",.0f"), "M": (1e6, ".1f")}


def interval(values: ArrayLike, form: str = ",.0f", unit: str = "", least: float = -np.inf) -> str:
    """Such as "86% (84 to 88)". The interval is cut off at `least`."""
    mean, low, high = mean_interval(values)
    return f"{mean:{form}}{unit} ({max(low, least):{form}} to {high:{form}})"


def percent(shares: ArrayLike, form: str = ".0f") -> str:
    return interval(100 * np.asarray(shares), form, "%")


def exceeds(first: ArrayLike, second: ArrayLike) -> bool:
    """Whether the interval of the differences, seed by seed, lies above 0."""
    return bool(mean_interval(np.subtract(first, second))[1] > 0)


def points_gained(first: np.ndarray, second: np.ndarray) -> tuple[str, bool]:
    """The first arm's lead in points, and whether it `exceeds` the second."""
    return interval(100 * (first - second), "+.1f", " points"), exceeds(first, second)


def steps_in(unit: str, steps: ArrayLike) -> str:
    """In thousands, "k", or millions, "M"."""
    size, form = _UNITS[unit]
    return interval(np.divide(steps, size), form, unit)


def arrivals(curves: Sequence[Curve], level: float, unit: str) -> str:
    """The steps to `level`, or how many runs got there if some did not."""
    steps = [at for each in curves if (at := each.steps_to(level)) is not None]
    if len(steps) == len(curves):
        return f"{steps_in(unit, steps)} steps"
    return f"{len(steps)} of {len(curves)} runs within {max(each.steps[-1] for each in curves):,} steps"


def plot_mean(axes: Axes, x: ArrayLike, by_seed: ArrayLike, label: str, **style: Any) -> None:
    """From (seeds, points): the mean in its interval."""
    mean, low, high = np.transpose([mean_interval(point) for point in np.transpose(by_seed)])
    (line,) = axes.plot(x, mean, label=label, **style)
    axes.fill_between(np.asarray(x), low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def plot_seeds(axes: Axes, arms: Mapping[str, Iterable[tuple[ArrayLike, ArrayLike]]], unit: float) -> None:
    """A colour for each arm, and a line for each seed's (x, y), with a dot where it ends. x is in `unit`s."""
    for number, (arm, lines) in enumerate(arms.items()):
        for seed, (x, y) in enumerate(lines):
            label = None if seed else arm
            axes.plot(np.divide(x, unit), y, f".-C{number}", markevery=[-1], linewidth=1, label=label)
