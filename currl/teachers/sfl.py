"""Sampling for learnability (Rutherford et al., 2024): train on levels solved about half the time.

Departure: levels are scored all along, by a fixed share of the episodes. The paper pauses training to score
them, at several times the cost of the training itself.
"""

from typing import Any

import numpy as np

from currl.errors import check_integer, check_number
from currl.tasks import RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.teachers.stock import Stock


class Sfl(Teacher):
    """`scouting_share` of the tasks are untrained rollouts, about `rollouts` on each of `candidates` levels.

    The `keep` levels of highest p(1 − p) then make up `replay_share` of training, until the next are scored.
    Scores outside 0..1 are scaled by their range in the round.
    """

    state_fields = (
        "fresh",
        "candidates",
        "next_candidate",
        "totals",
        "counts",
        "extremes",
        "kept",
        "learnability",
    )

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        candidates: int = 256,
        rollouts: int = 4,
        keep: int = 32,
        scouting_share: float = 0.3,
        replay_share: float = 0.5,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.n_candidates = check_integer("candidates", candidates, 1, 100_000_000 // space.width)
        self.rollouts = check_integer("rollouts", rollouts, 2, 10_000)  # one alone always has p(1 − p) = 0
        self.keep = check_integer("keep", keep, 1, candidates)
        self.scouting_share = check_number("scouting_share", scouting_share, 0.001, 0.99)
        self.replay_share = check_number("replay_share", replay_share, 0, 1)
        self.fresh = Stock(space)
        self.kept = np.zeros((0, space.width))
        self.learnability = 0.0  # the mean over the kept levels
        self._start_round()

    def _start_round(self) -> None:
        self.candidates = np.unique(self.space.sample(self.n_candidates, self.rng).codes, axis=0)
        self.rng.shuffle(self.candidates)
        self.next_candidate = 0
        self.totals, self.counts = np.zeros((2, len(self.candidates)))
        self.extremes = [np.inf, -np.inf]
        self._index_candidates()

    def _index_candidates(self) -> None:
        self._positions = {codes.tobytes(): position for position, codes in enumerate(self.candidates)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._index_candidates()

    def propose(self, n: int) -> Tasks:
        scouts = self.rng.random(n) < self.scouting_share
        tasks = self.fresh.take(n, lambda count: self.space.sample(count, self.rng)).marked(train=~scouts)
        turns = self.next_candidate + np.arange(np.count_nonzero(scouts))
        tasks.codes[scouts] = self.candidates[turns % len(self.candidates)]
        self.next_candidate += len(turns)
        if len(self.kept):
            replays = ~scouts & (self.rng.random(n) < self.replay_share)
            tasks.codes[replays] = self.kept[
                self.rng.integers(len(self.kept), size=np.count_nonzero(replays))
            ]
        return tasks

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        scouts = ~tasks.train
        for codes, score in zip(tasks.codes[scouts], scores[scouts].tolist(), strict=True):
            if (position := self._positions.get(codes.tobytes())) is not None:
                self.totals[position] += score
                self.counts[position] += 1
                self.extremes = [min(self.extremes[0], score), max(self.extremes[1], score)]
        if (
            self.next_candidate >= (wanted := self.rollouts * len(self.counts))
            and self.counts.sum() >= wanted
        ):
            self._end_round()

    def _end_round(self) -> None:
        low, high = self.extremes
        success = self.totals / np.maximum(self.counts, 1)
        if low < 0 or high > 1:
            success = (success - low) / (high - low or 1)
        learnability = np.where(self.counts > 1, success * (1 - success), 0)
        best = np.argsort(-learnability, kind="stable")[: self.keep]
        best = best[learnability[best] > 0]
        self.kept, self.learnability = (
            self.candidates[best],
            float(learnability[best].sum() / max(len(best), 1)),
        )
        self._start_round()

    def metrics(self) -> dict[str, float]:
        return {"levels": len(self.kept), "learnability": self.learnability}
