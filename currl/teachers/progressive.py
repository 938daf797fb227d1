"""`staged` for a learner that keeps each lesson by itself: no rehearsal, and no going back."""

from collections.abc import Sequence

from currl.errors import CurrlError
from currl.state import State
from currl.tasks import RegionSpec, TaskSpace
from currl.teachers.ladder import covers
from currl.teachers.staged import Staged


class Progressive(Staged):
    """In a run, the methods `progressive` and `progress-compress` change the network at each promotion."""

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        lessons: Sequence[RegionSpec] | None = None,
        promote_score: float | None = None,
        promote_steps: int | None = None,
        patience_episodes: int | None = None,
        window_episodes: int = 100,
        descending: Sequence[str] = (),
    ) -> None:
        super().__init__(
            space,
            seed=seed,
            target=target,
            lessons=lessons,
            promote_score=promote_score,
            promote_steps=promote_steps,
            patience_episodes=patience_episodes,
            window_episodes=window_episodes,
            rehearsal=0,
            descending=descending,
        )
        check_one_way(self)
        if lessons is not None and self.n_stages > len(lessons):
            # A target that the lessons hold between them is served already: a new column would unlearn it.
            given = [region for region, _ in self.lessons[:-1]]
            if covers(given, self.target):
                self.n_stages -= 1

    def load_state_dict(self, state: State) -> None:
        if state.get("_stage") == len(self.lessons) - 1:  # in format 1, a run could go on to such a target
            self.n_stages = len(self.lessons)
        super().load_state_dict(state)


def check_one_way(teacher: object) -> None:
    """Refuse a teacher that would have the newest column train on an earlier column's lesson."""
    if not isinstance(teacher, Staged):
        raise CurrlError(
            f"Columns follow lessons, so they need a staged teacher, not {type(teacher).__name__}."
        )
    if teacher._side.fraction or any(rule.demote_score is not None for _, rule in teacher.lessons):
        raise CurrlError(
            "A frozen column neither forgets nor learns, so its lesson must not come again. "
            "Set rehearsal=0, and leave demote_score out."
        )
