"""Scores on a few fixed tasks from all over the space, through a run.

Training scores cannot show forgetting: a teacher leaves solved tasks behind, and moves on to harder ones.
"""

from typing import Any

import numpy as np

from currl.problem import Training
from currl.state import Stateful
from currl.tasks import Index, Tasks, TaskSpace

MAX_TASKS = 16
EPISODES_PER_TASK = 8
MEASUREMENTS = 20  # in a run, at most
_SEED = 2_050_000_000
_TRAINING_STEPS_PER_MEASURED_STEP = 10
_STANDARD_ERRORS = 4  # the best of many noisy measurements is compared, so two would raise false alarms
_LEAST_SHARE_LOST = 0.2  # of the range of all scores


class Mastery(Stateful):
    state_fields = ("steps", "scores", "next_steps")

    def __init__(self, space: TaskSpace, training: Training, total_steps: int) -> None:
        self.training = training
        self.tasks = spread_tasks(space)
        self.every_steps = max(total_steps // MEASUREMENTS, 1)
        self.steps = np.zeros(0, np.int64)
        self.scores = np.zeros((0, len(self.tasks), EPISODES_PER_TASK))  # [measurement, task, episode]
        self.next_steps = 1

    def measure(self) -> None:
        steps, cost = self.training.steps, 0
        if len(self.tasks) and steps not in self.steps:
            rows = np.arange(len(self.tasks)).repeat(EPISODES_PER_TASK)
            scores, cost = self.training.evaluate(self.tasks[rows], _SEED)
            self.steps = np.append(self.steps, steps)
            self.scores = np.concatenate([self.scores, scores.reshape(1, -1, EPISODES_PER_TASK)])
        self.next_steps = steps + max(self.every_steps, _TRAINING_STEPS_PER_MEASURED_STEP * cost)

    def labels(self) -> list[str]:
        return [
            ", ".join(f"{name}={_short(value, at)}" for name, value in task.items())
            for at, task in enumerate(self.tasks)
        ]

    def forgotten(self) -> list[str]:
        lost = forgetting(self.scores)
        return [self.labels()[at] for at in np.argsort(-lost) if lost[at] > 0]

    def record(self) -> dict[str, Any]:
        return {"labels": self.labels(), "steps": self.steps, "scores": self.scores.astype(np.float32)}


def spread_tasks(space: TaskSpace) -> Tasks:
    """All tasks of a small space, in order, or else a spread. Positions in a collection have no spread."""
    if any(isinstance(each, Index) for each in space.dimensions.values()):
        return space.tasks([])
    codes = np.unique(space.sample(64 * MAX_TASKS, 0).codes, axis=0)
    return space.from_codes(codes[np.unique(np.linspace(0, len(codes) - 1, MAX_TASKS).round().astype(int))])


def forgetting(scores: np.ndarray) -> np.ndarray:
    """From [measurement, task, episode]: each task's fall from its best to its last, or 0 if within noise."""
    if len(scores) < 2 or not scores.size:
        return np.zeros(scores.shape[1])
    means, variances = scores.mean(axis=2), scores.var(axis=2, ddof=1)
    best = means.argmax(axis=0), np.arange(means.shape[1])
    fall = means[best] - means[-1]
    noise = _STANDARD_ERRORS * np.sqrt((variances[best] + variances[-1]) / scores.shape[2])
    return np.where(fall > np.maximum(noise, _LEAST_SHARE_LOST * np.ptp(scores)), fall, 0)


def _short(value: Any, position: int) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    text = np.array2string(value, precision=2) if isinstance(value, np.ndarray) else str(value)
    return text if len(text) <= 40 else f"#{position}"
