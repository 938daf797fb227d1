"""The default teacher: sample the frontier between solved and unsolved tasks, where it is moving.

It follows the learnability p(1−p) of Rutherford et al. (2024). Departures: p comes from a small model over
the task's parameters, fitted to the training episodes, so it needs no scoring rollouts and serves spaces
too large to count. The weight leans towards the harder side, towards short episodes, and towards tasks
whose p is changing: a coin flip has the highest learnability for ever, and teaches nothing.
"""

from typing import Any

import numpy as np
from numba import njit

from currl.errors import check_integer, check_number
from currl.state import State
from currl.tasks import RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.teachers.score_model import MINIBATCH, Inputs, ScoreModel, TaskEncoder, with_input
from currl.teachers.stock import Stock

CANDIDATES = 512
MAX_STOCK = 8192
REPLAYS = 8  # how many times, on average, the score model is fitted to each result
# A fit waits until the results have grown by a share or by a number, and for some calls of `tell`.
FIT_SHARE, FIT_RESULTS = 1 / 32, 128
MAX_TELLS_BETWEEN_FITS = 96
SHORTEST_SHARE = 0.01  # of the longest episode: shorter ones gain no further weight
# Two averages of the score model reach back over these shares of all results, so no time scale is assumed.
AVERAGE_SPANS = np.array([1 / 24, 1 / 6])
STANDSTILL = 0.1  # the change, in standard deviations of a success flag, that noise alone might show


class Auto(Teacher):
    """Weighs candidate tasks by (p(1−p)² × change ** progress) ** sharpness / steps ** brevity.

    p is the predicted score, scaled to 0..1 by the range of the last `memory` results, so any scale will do.
    `change` is how far p has lately moved, up or down. `steps` is the predicted length of an episode, if
    `tell` is given `length`, as the wrappers do. `uniform_share` of the tasks ignore the models, and
    `target_share` of the candidates come from the target.
    """

    uses = ("length",)
    state_fields = (
        *("score_model", "length_model", "averages", "stock", "codes", "scores", "lengths"),
        *("unfitted", "tells", "unfitted_tells", "informed", "last_metrics"),
    )

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        sharpness: float = 1.5,
        progress: float = 1.5,
        brevity: float = 4.0,
        uniform_share: float = 0.05,
        target_share: float = 0.7,
        memory: int = 1024,
        learning_rate: float = 0.015,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.sharpness = check_number("sharpness", sharpness, 0, 16)
        self.progress = check_number("progress", progress, 0, 16)
        self.brevity = check_number("brevity", brevity, 0, 16)
        self.uniform_share = check_number("uniform_share", uniform_share, 0, 1)
        self.target_share = check_number("target_share", target_share, 0, 1)
        self.encode = TaskEncoder(space)
        # Wide tasks, such as levels, are dear to draw and to score, so they get fewer candidates and replays.
        self._effort = min(max(24 / (self.encode.n_numeric or 1), 0.125), 1)
        model = (self.encode.n_categories, self.rng, check_number("learning_rate", learning_rate, 0, 1))
        self.score_model = ScoreModel(self.encode.n_numeric, *model)
        self.length_model = ScoreModel(self.encode.n_numeric + 1, *model)  # it sees the score too
        self.averages = np.stack([self.score_model.weights] * 2)  # of its weights: recent, and older
        self.stock = Stock(space)
        # A ring of the latest results; result number i lies in row i % memory.
        self.scores = np.zeros(check_integer("memory", memory, FIT_RESULTS, 1_000_000))
        self.lengths = np.zeros(memory)  # 0 where none was given
        self.codes = np.zeros((memory, space.width))
        self.unfitted = self.tells = self.unfitted_tells = 0
        self.informed = False  # whether the remembered scores differ at all
        self.last_metrics: dict[str, float] = {}

    def propose(self, n: int) -> Tasks:
        if not len(self.stock.table):  # draw a little more than will be asked for before the next fit
            expected = max(FIT_RESULTS, self._tells_between_fits() * self.told / max(self.tells, 1))
            self.stock.block = min(int(1.25 * expected), MAX_STOCK)
        return self.stock.take(n, self._draw)

    def _draw(self, n: int) -> Tasks:
        if not self.informed:  # nothing tells a hopeless target from a fair one yet, so it gets less
            return self._sample(n, self.target_share / 2)[self.rng.permutation(n)]
        candidates = self._sample(int(self._effort * max(CANDIDATES, n // 4)), self.target_share)
        inputs = self.encode(candidates.codes)
        predicted = self.score_model.predict(inputs)
        cumulative = np.cumsum(self._weights(inputs, predicted))
        chosen = np.searchsorted(cumulative, self.rng.random(n) * cumulative[-1])
        self.last_metrics = {"predicted_score": float(predicted[chosen].mean())}
        tasks = candidates[chosen]
        if len(rows := np.flatnonzero(self.rng.random(n) < self.uniform_share)):
            tasks.table[rows] = self.space.sample(len(rows), self.rng).table
        return tasks

    def _sample(self, n: int, target_share: float) -> Tasks:
        tasks = self.space.sample(n, self.rng)
        if not self.target.is_whole and (n_target := int(target_share * n)):
            tasks.table[:n_target] = self.target.project(tasks[:n_target], self.rng).table
        return tasks

    def _weights(self, inputs: Inputs, predicted: np.ndarray) -> np.ndarray:
        """The largest is 1."""
        logs = np.log(predicted * (1 - predicted) ** 2)
        if self.progress:
            recent, older = (self.score_model.predict(inputs, weights) for weights in self.averages)
            middle = (recent + older) / 2
            logs += self.progress * np.log(STANDSTILL + abs(recent - older) / np.sqrt(middle * (1 - middle)))
        logs *= self.sharpness
        if self.brevity and self.length_model.updates[0]:
            won, lost = (self.length_model.predict(with_input(inputs, score)) for score in (1.0, 0.0))
            # Where surviving is the goal, a task that is lost at once is not a cheap one.
            steps = np.maximum(won, predicted * won + (1 - predicted) * lost)
            logs -= self.brevity * np.log(steps + SHORTEST_SHARE)
        return np.exp(logs - logs.max())

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        n, memory = len(scores), len(self.scores)
        codes, lengths = tasks.codes, signals["length"] if signals else np.zeros(n)
        if n > memory:
            kept = self.rng.choice(n, memory, replace=False)
            codes, scores, lengths = codes[kept], scores[kept], lengths[kept]
        _remember(self.codes, self.scores, self.lengths, self.told, codes, scores, lengths)
        self.unfitted += n
        self.tells += 1
        self.unfitted_tells += 1
        enough_results = self.unfitted >= min(FIT_RESULTS, 4 + FIT_SHARE * self.told)
        if enough_results and self.unfitted_tells >= self._tells_between_fits():
            self._fit(self.told + n)

    def _tells_between_fits(self) -> int:
        """Up to an eighth of all calls so far: a learner that ends many episodes at once is a fast one."""
        if self.issued > 2 * self.told + MAX_STOCK:  # a few evaluations stand for much training
            return 1
        batch = self.told / (self.tells or 1) * (4 if self.lengths[0] else 1)  # episodes outweigh examples
        haste = min(batch / 24, 1)
        return 1 + int(haste * min(self.tells / 8, MAX_TELLS_BETWEEN_FITS))

    def _fit(self, told: int) -> None:
        memory = len(self.scores)
        stored = min(told, memory)
        low, high = score_range(self.scores[:stored])
        self.informed = high > low
        if self.informed:
            replays = MINIBATCH * -(
                -REPLAYS * min(self.unfitted, int(self._effort * FIT_RESULTS)) // MINIBATCH
            )
            # The learner changes, so recent results are replayed the most.
            ages = self.rng.exponential(max(stored / 8, min(self.unfitted, stored)), replays).astype(np.int64)
            rows = (told - 1 - ages % stored) % memory
            inputs = self.encode(self.codes[rows])
            outcomes = np.clip((self.scores[rows] - low) / (high - low), 0, 1)
            self.score_model.fit(inputs, outcomes)
            self._fit_lengths(inputs, outcomes, self.lengths[rows])
            blends = np.minimum(self.unfitted / (AVERAGE_SPANS * told), 1).astype(np.float32)
            self.averages += blends[:, None, None] * (self.score_model.weights - self.averages)
            self.stock.clear()
        self.unfitted = self.unfitted_tells = 0

    def _fit_lengths(self, inputs: Inputs, outcomes: np.ndarray, lengths: np.ndarray) -> None:
        if self.brevity and lengths.min() > 0:
            some = slice(max(len(lengths) // 2, MINIBATCH))  # lengths change more slowly than scores
            inputs = with_input((inputs[0][some], inputs[1][some]), outcomes[some])
            self.length_model.fit(inputs, lengths[some] / self.lengths.max())

    def metrics(self) -> dict[str, float]:
        return dict(self.last_metrics)

    def load_state_dict(self, state: State) -> None:
        if "averages" not in state and "score_model" in state:  # format 1: start them from the model itself
            averages = np.stack([state["score_model"]["weights"]] * 2)
            state = {**state, "averages": averages, "tells": 0, "unfitted_tells": 0}
        super().load_state_dict(state)


@njit(cache=True)
def _remember(
    all_codes: np.ndarray,
    all_scores: np.ndarray,
    all_lengths: np.ndarray,
    first: int,
    codes: np.ndarray,
    scores: np.ndarray,
    lengths: np.ndarray,
) -> None:
    for i in range(len(scores)):
        row = (first + i) % len(all_scores)
        all_scores[row], all_lengths[row] = scores[i], lengths[i]
        for column in range(codes.shape[1]):
            all_codes[row, column] = codes[i, column]


def score_range(scores: np.ndarray) -> tuple[float, float]:
    """The scores that count as failed and solved: the extremes, less outliers if that leaves a range."""
    ordered = np.sort(scores)
    outliers = len(ordered) // 100
    low, high = ordered[outliers], ordered[-1 - outliers]
    return (float(low), float(high)) if high > low else (float(ordered[0]), float(ordered[-1]))
