"""The default teacher: sample the frontier between solved and unsolved tasks.

It follows the learnability p(1−p) of Rutherford et al. (2024). Departures: p comes from a small model over
the task's parameters, fitted to the training episodes, so it needs no scoring rollouts and serves spaces
too large to count. The weight leans towards the harder side, and towards tasks that are quick to succeed at.
"""

from typing import Any

import numpy as np

from currl.errors import check_integer, check_number
from currl.tasks import RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.teachers.score_model import MINIBATCH, Inputs, ScoreModel, TaskEncoder, with_input
from currl.teachers.stock import Stock

CANDIDATES = 512
REPLAYS = 8  # how many times, on average, the score model is fitted to each result
MAX_RESULTS_BETWEEN_FITS = 128
SHORTEST_SHARE = 0.01  # of the longest episode: shorter successes gain no further weight


class Auto(Teacher):
    """Draws candidate tasks and weighs each by (p(1−p)²) ** sharpness / steps ** brevity.

    p is the predicted score, scaled to 0..1 by the range of the last `memory` results, so any scale will do.
    `steps` is how long a success is predicted to take, if `tell` is given `length`, as the wrappers do.
    `uniform_share` of the tasks ignore the models, and `target_share` of the candidates come from the target.
    """

    uses = ("length",)
    state_fields = (
        *("score_model", "length_model", "stock", "codes", "scores", "lengths"),
        *("unfitted", "informed", "last_metrics"),
    )

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        sharpness: float = 1.0,
        brevity: float = 3.0,
        uniform_share: float = 0.1,
        target_share: float = 0.1,
        memory: int = 1024,
        learning_rate: float = 0.01,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.sharpness = check_number("sharpness", sharpness, 0, 16)
        self.brevity = check_number("brevity", brevity, 0, 16)
        self.uniform_share = check_number("uniform_share", uniform_share, 0, 1)
        self.target_share = check_number("target_share", target_share, 0, 1)
        self.encode = TaskEncoder(space)
        model = (self.encode.n_categories, self.rng, check_number("learning_rate", learning_rate, 0, 1))
        self.score_model = ScoreModel(self.encode.n_numeric, *model)
        # It sees the score too. Where surviving is the goal, a task that ends at once is not a quick success.
        self.length_model = ScoreModel(self.encode.n_numeric + 1, *model)
        self.stock = Stock(space, block=MAX_RESULTS_BETWEEN_FITS + 16)
        # A ring of the latest results; result number i lies in row i % memory.
        self.scores = np.zeros(check_integer("memory", memory, MAX_RESULTS_BETWEEN_FITS, 1_000_000))
        self.lengths = np.zeros(memory)  # 0 where none was given
        self.codes = np.zeros((memory, space.width))
        self.unfitted = 0
        self.informed = False  # whether the remembered scores differ at all
        self.last_metrics: dict[str, float] = {}

    def propose(self, n: int) -> Tasks:
        return self.stock.take(n, self._draw)

    def _draw(self, n: int) -> Tasks:
        if not self.informed:
            return self.space.sample(n, self.rng)
        n_candidates = max(CANDIDATES, 2 * n)
        # The first n rows are kept apart for the uniform share, and the last rows move into the target.
        tasks = self.space.sample(n + n_candidates, self.rng)
        if not self.target.is_whole and (n_target := int(self.target_share * n_candidates)):
            tasks.table[-n_target:] = self.target.project(tasks[-n_target:], self.rng).table
        inputs = self.encode(tasks.codes[n:])
        predicted = self.score_model.predict(inputs)
        learnability = predicted * (1 - predicted) ** 2
        weights = (learnability / learnability.max()) ** self.sharpness
        if self.brevity and self.length_model.updates[0]:
            steps = self.length_model.predict(with_input(inputs, np.ones(n_candidates)))
            weights /= (steps + SHORTEST_SHARE) ** self.brevity
        cumulative = np.cumsum(weights)
        chosen = np.searchsorted(cumulative, self.rng.random(n) * cumulative[-1])
        self.last_metrics = {"predicted_score": float(predicted[chosen].mean())}
        return tasks[np.where(self.rng.random(n) < self.uniform_share, np.arange(n), n + chosen)]

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        n, memory = len(scores), len(self.scores)
        start = self.told % memory
        lengths = signals.get("length", 0)
        if start + n <= memory:
            rows: Any = slice(start, start + n)
            self.codes[rows], self.scores[rows], self.lengths[rows] = tasks.codes, scores, lengths
        else:
            kept = np.arange(n) if n <= memory else self.rng.choice(n, memory, replace=False)
            rows = (start + np.arange(len(kept))) % memory
            self.codes[rows], self.scores[rows] = tasks.codes[kept], scores[kept]
            self.lengths[rows] = np.broadcast_to(lengths, n)[kept]
        self.unfitted += n
        # Early results say the most, so the models are fitted often at first.
        if self.unfitted >= min(MAX_RESULTS_BETWEEN_FITS, 4 + self.told // 32):
            self._fit(self.told + n)

    def _fit(self, told: int) -> None:
        memory = len(self.scores)
        stored = min(told, memory)
        low, high = score_range(self.scores[:stored])
        self.informed = high > low
        if self.informed:
            replays = MINIBATCH * -(-REPLAYS * min(self.unfitted, memory) // MINIBATCH)
            # The learner changes, so recent results are replayed the most.
            ages = self.rng.exponential(max(stored / 4, min(self.unfitted, stored)), replays).astype(np.int64)
            rows = (told - 1 - ages % stored) % memory
            inputs = self.encode(self.codes[rows])
            outcomes = np.clip((self.scores[rows] - low) / (high - low), 0, 1)
            self.score_model.fit(inputs, outcomes)
            self._fit_lengths(inputs, outcomes, self.lengths[rows])
            self.stock.clear()
        self.unfitted = 0

    def _fit_lengths(self, inputs: Inputs, outcomes: np.ndarray, lengths: np.ndarray) -> None:
        if self.brevity and lengths.min() > 0:
            some = slice(max(len(lengths) // 2, MINIBATCH))  # lengths change more slowly than scores
            inputs = with_input((inputs[0][some], inputs[1][some]), outcomes[some])
            self.length_model.fit(inputs, lengths[some] / self.lengths.max())

    def metrics(self) -> dict[str, float]:
        return dict(self.last_metrics)


def score_range(scores: np.ndarray) -> tuple[float, float]:
    """The scores that count as failed and solved: the extremes, less outliers if that leaves a range."""
    ordered = np.sort(scores)
    outliers = len(ordered) // 100
    low, high = ordered[outliers], ordered[-1 - outliers]
    return (float(low), float(high)) if high > low else (float(ordered[0]), float(ordered[-1]))
