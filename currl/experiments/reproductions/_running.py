"""Running an entry's arms: over seeds, and along a learning curve."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from currl.experiments.evaluation import EVALUATION_SEED
from currl.experiments.parallel import parallel_map
from currl.experiments.training import training_on
from currl.problem import BaseProblem, Training
from currl.tasks import Tasks


def by_seed(run: Callable[..., Any], arms: Iterable[tuple], seeds: Sequence[int], *shared: Any) -> Any:
    """`run(*arm, seed, *shared)` on all cores. The arm (a, b) has its results in [a][b], one a seed.

    Arms take turns, so that a busy spell on the machine slows them alike.
    """
    arms = list(arms)
    tree: dict[Any, Any] = {}
    results = parallel_map(run, [(*arm, seed, *shared) for seed in seeds for arm in arms])
    for number, (*groups, last) in enumerate(arms):
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[last] = results[number :: len(arms)]
    return tree


def column(runs: Iterable[dict[str, Any]], key: str) -> np.ndarray:
    return np.array([each[key] for each in runs])


@dataclass
class Curve:
    """One run's scores."""

    steps: list[int] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    cpu_seconds: float = 0.0  # of training alone

    def steps_to(self, level: float) -> int | None:
        # A mean of means may fall a rounding error short.
        reached = (at for at, score in zip(self.steps, self.scores, strict=True) if score >= level - 1e-9)
        return next(reached, None)


def trace(
    training: Training, total_steps: int, every_steps: int, score: Callable[[], Any], until: float = np.inf
) -> Curve:
    """Train, noting the mean of `score()` on a grid of steps and at the end. Stop if it reaches `until`."""
    curve = Curve(cpu_seconds=-time.process_time())

    def measure() -> bool:
        began = time.process_time()
        curve.steps.append(training.steps)
        curve.scores.append(float(np.mean(score())))
        curve.cpu_seconds -= time.process_time() - began
        return curve.steps_to(until) is not None

    def is_done() -> bool:
        return training.steps // every_steps > max(curve.steps, default=0) // every_steps and measure()

    if not training.run_until(is_done, total_steps):
        measure()
    curve.cpu_seconds += time.process_time()
    return curve


def learning_curve(problem: BaseProblem, seed: int, tasks: Tasks, every_steps: int) -> Curve:
    """A whole run of `problem`, scored on `tasks`."""
    with training_on(problem, seed=seed) as training:
        return trace(
            training, problem.steps, every_steps, lambda: training.evaluate(tasks, EVALUATION_SEED)[0]
        )
