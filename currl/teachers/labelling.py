"""What Goal GAN and the reverse curriculum share: play each task a few times, and label it by its results."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from currl.errors import CurrlError, check_integer, check_number
from currl.state import Stateful
from currl.tasks import RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher

TOO_HARD, INTERMEDIATE, TOO_EASY = range(3)
LABEL_NAMES = ("too hard", "intermediate", "too easy")

_DRAW_BLOCK = 32
_MAX_UNFINISHED_RESULTS = 4096
_MAX_SNAPSHOTS, _SNAPSHOT_TASKS = 32, 256
_NUMBER, _SCORE, _CODES = range(3)  # the columns of a result; what `report` adds comes after the codes


class LabellingTeacher(Teacher):
    """Hands each task out `rollouts` times in a row, and labels it once all those scores are in.

    The label is intermediate if the mean score lies between `min_success` and `max_success`. Scores outside
    0..1 are scaled by the range seen so far. `learn` is called whenever about `round_tasks` have labels.
    """

    state_fields: ClassVar[tuple[str, ...]] = (
        *("waiting", "results", "unsorted", "score_range", "replay"),
        *("rounds", "label_counts", "last_shares", "snapshots"),
    )

    def __init__(
        self,
        space: TaskSpace,
        seed: int | None,
        target: RegionSpec,
        rollouts: int,
        round_tasks: int,
        min_success: float,
        max_success: float,
        replay_share: float,
        spacing: float,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.rollouts = check_integer("rollouts", rollouts, 2, 1000)  # one alone is never intermediate
        self.round_tasks = check_integer("round_tasks", round_tasks, 1, 100_000)
        self.min_success = check_number("min_success", min_success, 0, 1)
        self.max_success = check_number("max_success", max_success, 0, 1)
        if self.min_success >= self.max_success:
            raise CurrlError(f"min_success, {min_success}, must be below max_success, {max_success}.")
        self.replay_share = check_number("replay_share", replay_share, 0, 1)
        self.replay = SpacedStore(space.width, check_number("spacing", spacing, 0, 1), self.positions)
        self.waiting = np.zeros((0, space.width))  # codes; the task with id i is task number i // rollouts
        self.results: list[np.ndarray] = []  # of tasks that have no label yet
        self.unsorted = 0  # how many of those came since the last round
        self.score_range = [np.inf, -np.inf]
        self.rounds = 0
        self.label_counts = np.zeros(3, np.int64)
        self.last_shares = np.zeros(3)
        #: Evenly spaced rounds, for pictures: each with its number, and (k, width) codes and (k,) labels.
        self.snapshots: list[dict[str, Any]] = []

    @abstractmethod
    def draw(self, n: int) -> np.ndarray:
        """The codes of n new tasks."""

    @abstractmethod
    def learn(self, codes: np.ndarray, labels: np.ndarray, reports: np.ndarray) -> None:
        """End a round. `reports` has a row from `report` for each episode of these tasks."""

    def report(self, n: int, signals: dict[str, Any]) -> np.ndarray:
        """(n, k) numbers to keep from the signals of n episodes."""
        return np.zeros((n, 0))

    def positions(self, codes: np.ndarray) -> np.ndarray:
        """Tasks as points of a unit cube, where `spacing` is measured."""
        return self.space.features(self.space.from_codes(codes))

    def propose(self, n: int) -> Tasks:
        if n > len(self.waiting):
            count = max(-(-(n - len(self.waiting)) // self.rollouts), _DRAW_BLOCK)
            is_new = self.rng.random(count) >= (self.replay_share if len(self.replay.codes) else 0)
            codes = np.empty((count, self.space.width))
            if is_new.any():
                codes[is_new] = self.draw(int(is_new.sum()))
            codes[~is_new] = self.replay.sample(count - int(is_new.sum()), self.rng)
            self.waiting = np.concatenate([self.waiting, codes.repeat(self.rollouts, axis=0)])
        codes, self.waiting = self.waiting[:n], self.waiting[n:]
        return self.space.from_codes(codes)

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        numbers = tasks.table[:, :1] // self.rollouts
        parts = numbers, scores[:, None], tasks.codes, self.report(len(scores), signals)
        self.results.append(np.concatenate(parts, axis=1))
        self.unsorted += len(scores)
        if self.unsorted >= self.round_tasks * self.rollouts:
            self._end_round()

    def _end_round(self) -> None:
        results = np.concatenate(self.results)
        results = results[results[:, _NUMBER] >= 0]  # a task that was never handed out has no siblings
        _, first, task, counts = np.unique(results[:, _NUMBER], True, True, True)
        finished = counts >= self.rollouts
        self.results, self.unsorted = [results[~finished[task]][-_MAX_UNFINISHED_RESULTS:]], 0
        if not finished.any():
            return
        success = (np.bincount(task, self._scaled(results[:, _SCORE])) / counts)[finished]
        labels = (success > self.min_success).astype(np.int64) + (success >= self.max_success)
        codes = results[first[finished], _CODES : _CODES + self.space.width]
        self._record(codes, labels)
        self.replay.add(codes[labels == INTERMEDIATE], self.rng)
        self.learn(codes, labels, results[finished[task], _CODES + self.space.width :])

    def _scaled(self, scores: np.ndarray) -> np.ndarray:
        low, high = (
            min(self.score_range[0], float(scores.min())),
            max(self.score_range[1], float(scores.max())),
        )
        self.score_range = [low, high]
        return scores if low >= 0 and high <= 1 else (scores - low) / (high - low or 1)

    def _record(self, codes: np.ndarray, labels: np.ndarray) -> None:
        counts = np.bincount(labels, minlength=3)
        self.label_counts += counts
        self.last_shares = counts / len(labels)
        stride = 1 << (self.rounds // _MAX_SNAPSHOTS).bit_length()
        if self.rounds % stride == 0:
            self.snapshots = [each for each in self.snapshots if each["round"] % stride == 0]
            shown = slice(None, None, -(-len(labels) // _SNAPSHOT_TASKS))
            self.snapshots.append({"round": self.rounds, "codes": codes[shown], "labels": labels[shown]})
        self.rounds += 1

    def metrics(self) -> dict[str, float]:
        if not self.rounds:
            return {}
        names = [f"{name.replace(' ', '_')}_share" for name in LABEL_NAMES]
        return dict(zip(names, self.last_shares.tolist(), strict=True)) | {
            "replay_size": len(self.replay.codes)
        }

    def status(self) -> str:
        return f"{self.last_shares[INTERMEDIATE]:.0%} of tasks are intermediate" if self.rounds else ""


class SpacedStore(Stateful):
    """Tasks that lie more than `spacing` apart. When it is full, a random one makes way for each new one."""

    state_fields = ("codes",)

    capacity = 2048
    _MAX_CANDIDATES = 512  # of one call, which bounds its time

    def __init__(self, width: int, spacing: float, positions: Callable[[np.ndarray], np.ndarray]) -> None:
        self.spacing = spacing
        self.positions = positions
        self.codes = np.zeros((0, width))

    def add(self, codes: np.ndarray, rng: np.random.Generator) -> None:
        if len(codes) > self._MAX_CANDIDATES:
            codes = rng.choice(codes, self._MAX_CANDIDATES, replace=False)
        points = self.positions(codes)
        rows = np.flatnonzero(
            (cdist(points, self.positions(self.codes), "sqeuclidean") > self.spacing**2).all(1)
        )
        crowds = np.triu(
            cdist(points[rows], points[rows]) <= self.spacing, 1
        )  # [i, j]: i rules out a later j
        kept = np.ones(len(rows), bool)
        for row in np.flatnonzero(crowds.any(axis=1)):
            if kept[row]:
                kept &= ~crowds[row]
        room = self.capacity - int(kept.sum())
        old = self.codes
        if len(old) > room:
            old = old[np.sort(rng.choice(len(old), room, replace=False))]  # the newest stay last
        self.codes = np.concatenate([old, codes[rows[kept]]])

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.codes[rng.integers(max(len(self.codes), 1), size=n)]
