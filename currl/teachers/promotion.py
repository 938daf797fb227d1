"""A sequence of stages, and the rules for moving between them."""

import logging
import math
from abc import abstractmethod
from collections import deque
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numba import njit

from currl.errors import CurrlError, check_integer, check_number, whole
from currl.state import State
from currl.tasks import Region, RegionSpec, Tasks, TaskSpace
from currl.tasks.batch import ID, NO_ID
from currl.teacher import Teacher
from currl.teachers.in_order import InOrder
from currl.teachers.share import Share, is_picked
from currl.teachers.stock import Stock

logger = logging.getLogger(__name__)

PATIENCE_WINDOWS = 3  # of the default rule, on scores that are not success rates
SCORES_A_GAP = 20  # an episode under way is waited for until it is under 5% of the results behind it
_NO_LENGTHS = np.zeros(0)


@dataclass(frozen=True)
class Rule:
    """When a stage is left. Any one of the promotions that are set is enough."""

    promote_score: float | None = None
    promote_steps: int | None = None
    patience_episodes: int | None = None
    demote_score: float | None = None
    window_episodes: int = 100

    def __post_init__(self) -> None:
        check_integer("window_episodes", self.window_episodes, 1, 1_000_000)
        for name in ("promote_steps", "patience_episodes"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check_integer(name, whole(value), 1))
        promote = (
            math.inf if self.promote_score is None else check_number("promote_score", self.promote_score)
        )
        if self.demote_score is not None and check_number("demote_score", self.demote_score) >= promote:
            raise CurrlError(f"demote_score {self.demote_score} must be below promote_score {promote}.")

    @property
    def promotes(self) -> bool:
        return not (self.promote_score is None and self.promote_steps is None and not self.patience_episodes)


class Stages(Teacher):
    """Hands out the current stage, and a share of *side* tasks, such as rehearsals, that never count.

    A score counts if its task was handed out for this stage since the last change, or was never handed out
    and lies in this stage. Scores are judged in hand-out order, and one `tell` moves at most one stage.
    """

    state_fields: ClassVar[tuple[str, ...]] = (
        "_stage",
        "_first_id",
        "_recent",
        "_steps",
        "_best",
        "_stalled",
        "_rates",
        "_side",
        "_stock",
        "_order",
    )

    #: The mean that promotes when no rule is given and every score so far lies between 0 and 1.
    default_score = 0.9
    n_stages: int

    def __init__(self, space: TaskSpace, seed: int | None, target: RegionSpec, side_share: float) -> None:
        super().__init__(space, seed=seed, target=target)
        self._side = Share(side_share, self.rng)
        self._stock = Stock(space, block=1024)
        self._order = InOrder()
        self._rates = True  # whether the scores look like success rates
        self._stage = 0

    @abstractmethod
    def _lesson(self, stage: int) -> tuple[Region, Rule]:
        """The tasks of a stage, and the rule for leaving it."""

    @abstractmethod
    def _side_tasks(self, n: int) -> Tasks: ...

    def _has_side_tasks(self) -> bool:
        return self._side.fraction > 0

    @property
    def stage(self) -> int:
        """The current stage, counted from 0. Setting it starts that stage afresh."""
        return self._stage

    @stage.setter
    def stage(self, stage: int) -> None:
        self._move(check_integer("stage", stage, 0, self.n_stages - 1), "set by hand", self.told)

    def restart(self, stage: int) -> None:
        """Start `stage` afresh, which is logged only if it is another."""
        if stage == self._stage:
            self._enter(stage)
        else:
            self._move(stage, "the learner has yet to take that stage", self.told)

    def _enter(self, stage: int) -> None:
        self._stage = stage
        self._region, self._rule = self._lesson(stage)
        self._first_id = self.issued
        self._recent: deque[float] = deque(maxlen=self._rule.window_episodes)
        self._steps = 0.0
        self._best: float | None = None  # the highest mean of a full window
        self._stalled = 0  # episodes since then
        self._stock.clear()
        self._order.restart(self.issued)

    def _move(self, stage: int, reason: str, told: int) -> None:
        previous = self._stage
        self._enter(stage)
        message = "Stage %d -> %d (%s) after %d episodes: %s"
        logger.info(message, previous, stage, self._region, told, reason)

    def propose(self, n: int) -> Tasks:
        return self._stock.take(n, self._draw)

    def _draw(self, n: int) -> Tasks:
        tasks = self._region.sample(n, self.rng)
        if self._has_side_tasks():
            # The stock is handed out in order from now on, so each row's id is known.
            rows = np.flatnonzero(self._side.includes(np.arange(self.issued, self.issued + n)))
            if len(rows):
                tasks.table[rows] = self._side_tasks(len(rows)).table
        return tasks

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        lengths = signals.get("length", _NO_LENGTHS)
        if len(lengths) and min(lengths.tolist()) < 0:
            raise CurrlError(f"An episode's length cannot be {lengths.min():g}. Give its number of steps.")
        table, side = tasks.table, self._side.fraction if self._has_side_tasks() else 0.0
        if NO_ID in table[:, ID].tolist():
            kept = (tasks.ids != NO_ID) | self._region.contains(tasks)
            table, scores, lengths = table[kept], scores[kept], lengths[kept] if len(lengths) else lengths
        table, scores, lengths = map(np.ascontiguousarray, (table, scores, lengths))
        results, steps = _current(table, scores, lengths, self._first_id, self._side.offset, side)
        self._steps += steps
        due = self._order.add(results, self.issued, min(SCORES_A_GAP, self._rule.window_episodes))
        mean, demote = self._mean_after(due) if due else None, self._rule.demote_score
        told_by_now = self.told + len(tasks)
        if mean is not None and demote is not None and mean < demote and self._stage:
            self._move(self._stage - 1, f"mean score {mean:.4g} is below {demote:g}", told_by_now)
        elif self._stage < self.n_stages - 1 and (reason := self._promotion(mean)):
            self._move(self._stage + 1, reason, told_by_now)

    def _mean_after(self, scores: list[float]) -> float | None:
        """Add `scores` to the window, and return its mean if it is full."""
        self._recent.extend(scores)
        if self._rates and not 0 <= min(scores) <= max(scores) <= 1:
            self._rates = False
        if len(self._recent) < self._rule.window_episodes:
            return None
        judged = max(scores, self._recent, key=len)  # a batch longer than the window counts in full
        mean = sum(judged) / len(judged)
        self._stalled += len(scores)
        if self._best is None or mean > self._best:
            self._best, self._stalled = mean, 0
        return mean

    def _thresholds(self) -> tuple[float | None, int | None]:
        """The mean score and the episodes without improvement that promote."""
        rule = self._rule
        if rule.promotes:
            return rule.promote_score, rule.patience_episodes
        return (self.default_score, None) if self._rates else (None, PATIENCE_WINDOWS * rule.window_episodes)

    def _promotion(self, mean: float | None) -> str | None:
        score, patience = self._thresholds()
        if mean is not None and score is not None and mean >= score - 1e-10 * abs(score):  # sums round
            return f"mean score {mean:.4g} reached {score:g}"
        if self._rule.promote_steps is not None and self._steps >= self._rule.promote_steps:
            return f"{self._steps:,.0f} steps reached {self._rule.promote_steps:,}"
        if patience is not None and self._stalled >= patience:
            return f"no better mean score in {self._stalled:,} episodes"
        return None

    def metrics(self) -> dict[str, float]:
        recent = {"stage_score": sum(self._recent) / len(self._recent)} if self._recent else {}
        return {"stage": self._stage, **recent}

    def status(self) -> str:
        if self._stage == self.n_stages - 1:
            return f"stage {self._stage}, the last"
        (score, patience), rule, unmet = self._thresholds(), self._rule, []
        if score is not None:
            mean = f"{self.metrics()['stage_score']:.4g}" if self._recent else "none"
            episodes = f"{len(self._recent)}/{rule.window_episodes} episodes"
            unmet.append(f"mean score {score:g} (now {mean} over {episodes})")
        if rule.promote_steps is not None:
            unmet.append(f"{rule.promote_steps:,} steps (now {self._steps:,.0f})")
        if patience is not None:
            unmet.append(f"{patience:,} episodes without improvement (now {self._stalled:,})")
        held = len(self._order.held)
        waiting = f"; {held:,} results wait for earlier episodes" if held else ""
        return f"stage {self._stage} needs {' or '.join(unmet)}{waiting}"

    def load_state_dict(self, state: State) -> None:
        stage = state.get("_stage", 0)
        if stage >= self.n_stages:
            raise CurrlError(
                f"This state is at stage {stage}, but this teacher's last is {self.n_stages - 1}. "
                "Build it with the lessons it had when it was saved."
            )
        super().load_state_dict(state)
        self._region, self._rule = self._lesson(stage)
        self._recent = deque(state["_recent"], self._rule.window_episodes)


@njit(cache=True)
def _current(
    table: np.ndarray, scores: np.ndarray, lengths: np.ndarray, first_id: int, offset: int, side_share: float
) -> tuple[np.ndarray, float]:
    """The ids and scores that bear on this stage, with NaN for a side task's score, and the others' steps."""
    results, count, steps = np.empty((len(table), 2)), 0, 0.0
    for row in range(len(table)):
        task_id = int(table[row, ID])
        if task_id == NO_ID or task_id >= first_id:
            counts = task_id == NO_ID or not is_picked(task_id, offset, side_share)
            results[count, 0], results[count, 1] = task_id, scores[row] if counts else np.nan
            steps += lengths[row] if counts and len(lengths) else 0.0
            count += 1
    return results[:count], steps
