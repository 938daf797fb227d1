"""A run's scores on the target tasks, and when it counts as solved."""

import math

import numpy as np

from currl.problem import BaseProblem, Training
from currl.state import Stateful

# Every run of a problem, whatever its teacher and seed, is scored on the same tasks and episodes.
EVALUATION_SEED = 2_000_000_000
_SCREENING_SEED = 2_100_000_000
_SCREENING_SHARE = 8
_TRAINING_STEPS_PER_EVALUATION_STEP = 4


class Evaluator(Stateful):
    """A few episodes trace the curve. When they come near the threshold, a full evaluation decides."""

    state_fields = (
        "curve",
        "solved_at",
        "solved_seconds",
        "next_steps",
        "full_scores",
        "full_steps",
        "full_cost",
    )

    def __init__(self, problem: BaseProblem, training: Training) -> None:
        assert problem.eval_every_steps is not None
        self.training = training
        self.threshold = problem.threshold
        self.every_steps = problem.eval_every_steps
        self.tasks = problem.evaluation_tasks(problem.eval_episodes, np.random.default_rng(EVALUATION_SEED))
        self._screening_tasks = problem.evaluation_tasks(
            problem.eval_episodes // _SCREENING_SHARE, np.random.default_rng(_SCREENING_SEED)
        )
        self.curve = np.zeros((0, 3))  # steps, seconds, score
        self.solved_at: int | None = None
        self.solved_seconds: float | None = None
        self.next_steps = 0
        self.full_scores = np.zeros(0)  # of the latest full evaluation, made at `full_steps`
        self.full_steps: int | None = None
        self.full_cost = 0  # the steps that all full evaluations took

    def screen(self, seconds: float) -> None:
        steps = self.training.steps
        scores, cost = self.training.evaluate(self._screening_tasks, _SCREENING_SEED)
        hope = scores.mean() + scores.std() / math.sqrt(len(scores))
        affordable = (
            self.full_cost <= steps
        )  # else a run that lingers near the threshold would do little else
        if self.solved_at is None and self.threshold is not None and hope >= self.threshold and affordable:
            self._evaluate_fully(seconds)
            scores = self.full_scores
        self._note(seconds, scores)
        # On a common grid, skipping points while screening would take more than a fifth of all steps.
        earliest = steps + max(_TRAINING_STEPS_PER_EVALUATION_STEP * cost, 1)
        self.next_steps = -(-earliest // self.every_steps) * self.every_steps

    def conclude(self, seconds: float) -> None:
        """Make sure that `full_scores` are those of the learner as it stands."""
        if self.full_steps != self.training.steps:
            self._evaluate_fully(seconds)
            self._note(seconds, self.full_scores)

    def worst_tenth_score(self) -> float:
        """The worst tasks of the full evaluation, played again so that bad luck does not count."""
        _, first_rows, task_of_row = np.unique(self.tasks.codes, True, True, axis=0)
        if len(first_rows) == 1:
            return float(self.full_scores.mean())
        means = np.bincount(task_of_row.ravel(), self.full_scores) / np.bincount(task_of_row.ravel())
        # Ties go to the task drawn first, which favours no region of the space.
        worst = first_rows[np.lexsort((first_rows, means))[: math.ceil(len(means) / 10)]]
        rows = np.tile(worst, math.ceil(len(self.tasks) / 4 / len(worst)))
        replayed = self.training.evaluate(self.tasks[rows], _SCREENING_SEED + 2**20)[0]
        return float(min(replayed.mean(), self.full_scores.mean()))  # by luck they may do better than all

    def _evaluate_fully(self, seconds: float) -> None:
        self.full_steps = self.training.steps
        self.full_scores, cost = self.training.evaluate(self.tasks, EVALUATION_SEED)
        if (
            self.solved_at is None
            and self.threshold is not None
            and self.full_scores.mean() >= self.threshold
        ):
            self.solved_at, self.solved_seconds = self.full_steps, seconds
        self.full_cost += cost

    def _note(self, seconds: float, scores: np.ndarray) -> None:
        earlier = self.curve[self.curve[:, 0] < self.training.steps]
        self.curve = np.vstack([earlier, [self.training.steps, seconds, scores.mean()]])
