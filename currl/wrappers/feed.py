"""The teacher's side of every environment wrapper: which task each environment plays, and its feedback."""

from collections.abc import Callable
from typing import Any

import numpy as np

from currl.errors import CurrlError
from currl.state import Stateful
from currl.tasks import Tasks
from currl.tasks.batch import FIRST_CODE, UNTRAINED
from currl.teacher import Teacher
from currl.wrappers.learner_signals import LEARNER_SIGNALS, HeldEpisodes
from currl.wrappers.scoring import Scorer, ScoreSpec

MAX_SET_ASIDE = 100_000
_ADD_CALLBACK = "Pass callback=currl.TeacherCallback() to learn()."


class TaskFeed(Stateful):
    """Asks and tells for `n_envs` environments, in the main process.

    With `lookahead`, each environment's next task is asked for one episode early. A worker that resets
    itself needs that; the other wrappers do the same, so that all layouts give one task sequence.
    """

    state_fields = ("teacher", "scorer", "held", "_playing", "_queued", "_aside", "started", "has_marks")

    def __init__(self, teacher: Teacher, n_envs: int, score: ScoreSpec = None, lookahead: bool = True):
        if not isinstance(teacher, Teacher):
            raise CurrlError(f"Expected a teacher, not {teacher!r}. Build one with currl.make_teacher.")
        self.teacher = teacher
        self.space = teacher.space
        self.scorer = Scorer(score)
        self.lookahead = lookahead
        self.all_rows = np.arange(n_envs)
        self._playing = np.zeros((n_envs, FIRST_CODE + self.space.width))
        self._queued = self._playing.copy()
        self._aside = self._playing[:0].copy()  # marked tasks that this learner's environments must not get
        self.started = False
        self.has_marks = False
        #: The signals that the wrapper supplies; the rest come from the learner, through the callback.
        self.wrapper_needs = [name for name in teacher.needs if name not in LEARNER_SIGNALS]
        self.held = HeldEpisodes(n_envs, [name for name in teacher.needs if name in LEARNER_SIGNALS])

        #: Set by a learner that masks untrained steps and routes players, as currl's PPO does.
        self.learner_routes = False
        #: Set by `TeacherCallback`: plays marked tasks on the side, and hears all feedback.
        self.side_player: Callable[[Tasks], None] | None = None
        self.listener: Callable[[Tasks, Any], None] | None = None

    @property
    def playing(self) -> Tasks:
        """The task that each environment's next step belongs to."""
        return Tasks(self.space, self._playing)

    @property
    def queued(self) -> Tasks:
        """With lookahead, the task that each environment plays after that."""
        return Tasks(self.space, self._queued)

    def advance(self, rows: Any) -> None:
        """Move `rows` on to new tasks. Unless `finish` came first, their episodes go unscored."""
        if not self.lookahead:
            self._playing[rows] = self._ask(len(rows))
        else:
            if not self.started:
                self._queued[:] = self._ask(len(self._queued))
            fresh = self._ask(len(rows))
            at = rows[0] if len(rows) == 1 else rows  # one row is the usual case, and much cheaper to index
            self._playing[at] = self._queued[at]
            self._queued[at] = fresh
        self.started = True

    def finish(self, rows: Any, scores: Any, signals: dict[str, Any]) -> None:
        """Report the episodes that `rows` have just ended."""
        tasks = Tasks(self.space, self._playing.take(rows, axis=0))
        if self.held.names:
            self.held.hold(rows, tasks, scores, signals)
        else:
            self.tell(tasks, scores, signals)

    def tell(self, tasks: Tasks, scores: Any, signals: dict[str, Any]) -> None:
        self.teacher.tell(tasks, scores, **signals)
        if self.listener is not None:
            self.listener(tasks, scores)

    def before_step(self) -> None:
        """Call once before each vector step."""
        if not self.started:
            raise CurrlError("Call reset() before step().")
        if self.held.names:
            if self.listener is None:
                raise CurrlError(f"This teacher needs {self.held.names} from the learner. {_ADD_CALLBACK}")
            self.held.clock += 1
        if len(self._aside):
            if self.side_player is None:
                raise CurrlError(f"This teacher has tasks that must not be trained on. {_ADD_CALLBACK}")
            self._play_aside()

    def _ask(self, n: int) -> np.ndarray:
        table = self.teacher.ask(n).table
        if not np.count_nonzero(table[:, UNTRAINED:FIRST_CODE]):
            return table
        self.has_marks = True
        if self.learner_routes:
            return table
        ordinary = table[:0]
        for _ in range(MAX_SET_ASIDE):
            marked = table[:, UNTRAINED:FIRST_CODE].any(axis=1)
            ordinary = np.concatenate([ordinary, table[~marked]])
            self._aside = np.concatenate([self._aside, table[marked]])
            if len(ordinary) == n:
                return ordinary
            if self.side_player is not None:
                self._play_aside()  # the teacher may be waiting for these scores
            elif len(self._aside) > MAX_SET_ASIDE:
                break
            table = self.teacher.ask(n - len(ordinary)).table
        raise CurrlError(
            f"This teacher handed out {MAX_SET_ASIDE:,} tasks in a row that must not be trained on. "
            "Use currl.agents.PPO, which plays such tasks in its own environments."
        )

    def _play_aside(self) -> None:
        assert self.side_player is not None
        tasks, self._aside = Tasks(self.space, self._aside), self._aside[:0]
        self.side_player(tasks)
