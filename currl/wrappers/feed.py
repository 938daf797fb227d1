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

MAX_MARKED_IN_A_ROW = 100_000
# Marked tasks wait to be played together, until there are this many or this many vector steps have passed.
SIDE_BATCH, SIDE_PATIENCE = 64, 128
_ADD_CALLBACK = "Pass callback=currl.TeacherCallback() to learn()."


def plain_feed(teacher: Teacher, n_envs: int, score: ScoreSpec) -> "TaskFeed":
    """The feed of a wrapper that cannot hand itself over to a teacher's own `vec_env_builder`."""
    if getattr(teacher, "vec_env_builder", None):
        raise CurrlError(
            f"{type(teacher).__name__} brings its own vector environment. Use currl.make_vec_env."
        )
    return TaskFeed(teacher, n_envs, score)


class TaskFeed(Stateful):
    """Asks and tells for `n_envs` environments, in the main process.

    With `lookahead`, each environment's next task is asked for one episode early. A worker that resets
    itself needs that; the other wrappers do the same, so that all layouts give one task sequence.
    """

    state_fields = (
        *("teacher", "scorer", "held", "started", "has_marks"),
        *("_playing", "_queued", "_aside", "_waited"),
    )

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
        self._waited = 0
        self.started = False
        self.has_marks = False
        #: The signals that the wrapper supplies; the rest come from the learner, through the callback.
        self.wrapper_needs = [name for name in teacher.needs if name not in LEARNER_SIGNALS]
        self.wrapper_needs += [name for name in ("length", "return") if name in teacher.uses]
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

    def lose_track(self) -> None:
        """Demand a reset: after an error in mid-step, environments may be on other tasks than those noted."""
        self.started = False

    def finish(self, rows: Any, scores: Any, signals: dict[str, Any]) -> None:
        """Report the episodes that `rows` have just ended."""
        one = len(rows) == 1
        table = self._playing[rows[0], None].copy() if one else self._playing.take(rows, axis=0)
        tasks = Tasks(self.space, table)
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
        if self.has_marks and not self.learner_routes:
            if self.side_player is None:
                raise CurrlError(f"This teacher has tasks that must not be trained on. {_ADD_CALLBACK}")
            self._waited += bool(len(self._aside))
            if self._waited >= SIDE_PATIENCE:
                self._play_aside()

    def withdraw_marked(self) -> bool:
        """Give the side player the marked tasks that went out while there was none.

        True if there were any. The environments must then be reset.
        """
        if self.learner_routes or not self.started:
            return False
        in_flight = np.concatenate([self._playing, self._queued])
        if len(self._set_aside(in_flight)) == len(in_flight):
            return False
        self.started = False
        self._play_aside()
        return True

    def _ask(self, n: int) -> np.ndarray:
        table = self.teacher.ask(n).table
        marks = table[:, UNTRAINED:FIRST_CODE]
        if not (any(marks.tolist()[0]) if n == 1 else np.count_nonzero(marks)):
            return table
        self.has_marks = True
        # SB3 resets before it starts the callbacks. Without a side player, `before_step` refuses to go on.
        if self.learner_routes or self.side_player is None:
            return table
        ordinary = self._set_aside(table)
        issued_before = self.teacher.issued
        while len(ordinary) < n:
            if len(self._aside) >= SIDE_BATCH:
                self._play_aside()  # the teacher may be waiting for these scores
            if self.teacher.issued - issued_before > MAX_MARKED_IN_A_ROW + 100 * n:
                raise CurrlError(
                    f"This teacher handed out over {MAX_MARKED_IN_A_ROW:,} tasks in a row that must not be "
                    "trained on. Use currl.agents.PPO, which plays such tasks in its own environments."
                )
            ordinary = np.concatenate([ordinary, self._set_aside(self.teacher.ask(n - len(ordinary)).table)])
        return ordinary

    def _set_aside(self, table: np.ndarray) -> np.ndarray:
        """Keep the marked rows for the side player, and return the others."""
        marked = table[:, UNTRAINED:FIRST_CODE].any(axis=1)
        self._aside = np.concatenate([self._aside, table[marked]])
        return table[~marked]

    def _play_aside(self) -> None:
        assert self.side_player is not None
        tasks, self._aside, self._waited = Tasks(self.space, self._aside), self._aside[:0], 0
        self.side_player(tasks)
