"""What the entries that train a `SupervisedProblem` share."""

import time
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from currl.experiments.evaluation import EVALUATION_SEED
from currl.experiments.parallel import limited_threads
from currl.experiments.statistics import mean_interval
from currl.supervised.problem import SupervisedProblem
from currl.tasks import Tasks
from currl.wrappers.model_policy import own_randomness


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray  # (evaluations,)
    scores: np.ndarray  # (evaluations, tasks evaluated)
    shares: np.ndarray  # (evaluations, bins): where the first dimension's tasks fell since the last one
    cpu_seconds: float


def learning_curve(
    problem: SupervisedProblem,
    seed: int,
    tasks: Tasks,
    every_steps: int,
    until: float = np.inf,
) -> Curve:
    """Train as `currl train` does, but in memory, and score `tasks` on a grid of steps and at the end."""
    started, steps, scores, counts = time.process_time(), [], [], []
    with limited_threads(1), own_randomness(seed):
        training = problem.start(seed)
        while training.steps < problem.steps:
            training.run(min((training.steps // every_steps + 1) * every_steps, problem.steps), lambda: None)
            steps.append(training.steps)
            scores.append(training.evaluate(tasks, EVALUATION_SEED)[0])
            training.log.write(None, training.steps)
            counts.append(training.log.history.shares_and_scores(0)[0][:, -1])
            if scores[-1].mean() >= until - 1e-9:
                break
    return Curve(np.array(steps), np.array(scores), np.array(counts), time.process_time() - started)


def percent_interval(values: ArrayLike) -> str:
    mean, low, high = mean_interval(100 * np.asarray(values))
    return f"{mean:.1f}% ({low:.1f} to {high:.1f})"


def points_gained(first: ArrayLike, second: ArrayLike) -> tuple[str, bool]:
    """The first arm's lead, paired by seed, and whether its 95% interval lies above 0."""
    mean, low, high = mean_interval(100 * (np.asarray(first) - np.asarray(second)))
    return f"{mean:+.1f} points ({low:+.1f} to {high:+.1f})", bool(low > 0)


def plot_mean(axes: Axes, steps: np.ndarray, by_seed: ArrayLike, label: str) -> None:
    """A mean curve in its 95% interval."""
    mean, low, high = np.array([mean_interval(column) for column in np.transpose(by_seed)]).T
    (line,) = axes.plot(steps, mean, label=label)
    axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
