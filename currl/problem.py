"""What `currl train` needs to know of an environment or a data set, and of training on it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from currl.errors import CurrlError, check_integer, whole
from currl.state import Stateful
from currl.tasks import Region, RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.teachers import TEACHERS

if TYPE_CHECKING:
    from currl.wrappers.teacher_log import TeacherLog


class _Done(Exception):
    pass


class Training(Stateful, ABC):
    """A learner with its teacher. Its state holds all that decides the rest of the run."""

    problem: "BaseProblem"
    teacher: Teacher
    log: "TeacherLog"  # hears all that the teacher is told; the run writes it out

    @property
    @abstractmethod
    def steps(self) -> int:
        """All that has been spent: environment steps or examples, the teacher's own included."""

    @abstractmethod
    def run(self, total_steps: int, pause: Callable[[], None] = lambda: None) -> None:
        """Train up to `total_steps`, calling `pause` wherever the state can be saved. It may raise."""

    def run_until(self, is_done: Callable[[], bool], total_steps: int = 2**62) -> bool:
        """As `run`, but ask `is_done` at each pause. Returns whether that ended it."""

        def pause() -> None:
            if is_done():
                raise _Done

        try:
            self.run(total_steps, pause)
        except _Done:
            return True
        return False

    @abstractmethod
    def evaluate(self, tasks: Tasks, seed: int) -> tuple[np.ndarray, int]:
        """A score for each task, and the steps that took. Neither learner nor teacher may change."""

    @abstractmethod
    def export(self, folder: Path) -> None:
        """Write the trained model in its library's own format."""

    def scalars(self) -> dict[str, float]:
        """The learner's latest numbers, by TensorBoard tag."""
        return {}

    def pictures(self, final: bool) -> dict[str, np.ndarray]:
        """By name, (height, width, 3) uint8 pictures or (frames, height, width, 3) films."""
        return {}

    def close(self) -> None:
        pass


@dataclass(kw_only=True)
class BaseProblem(ABC):
    """Tasks to learn, with the settings that a run uses unless it is given others."""

    space: TaskSpace
    target: RegionSpec = None
    steps: int = 1_000_000
    threshold: float | None = None  # the score on the target that counts as solved
    teacher: str = "auto"
    teacher_options: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the teacher's name
    learner: str = "default"
    learner_options: dict[str, Any] = field(default_factory=dict)
    eval_episodes: int = 200  # for the final score, and to confirm that the target is solved
    eval_every_steps: int | None = None  # by default, a hundredth of the run

    def __post_init__(self) -> None:
        if not isinstance(self.space, TaskSpace):
            raise CurrlError(f"A problem's space must be a currl.TaskSpace, not {self.space!r}.")
        Region(self.space, self.target)
        check_integer("steps", whole(self.steps), 1)
        if not all(isinstance(each, Mapping) for each in self.teacher_options.values()):
            raise CurrlError(
                f"teacher_options go under their teacher's name, as in {{{self.teacher!r}: "
                f"{self.teacher_options!r:.80}}}."
            )

    @abstractmethod
    def start(self, seed: int) -> Training:
        """An untrained learner, with the teacher named by `self.teacher`."""

    def with_learner(self, learner: str) -> Self:
        """A copy for another learner, without the options that only the present one takes."""
        raise CurrlError(f"This problem brings its own learner, so it cannot use {learner!r}.")

    def learner_settings(self) -> dict[str, Any]:
        """`learner_options` over the learner's defaults."""
        return dict(self.learner_options)

    def teacher_settings(self, name: str) -> dict[str, Any]:
        """Every option that teacher takes here, with its value."""
        return keyword_defaults(TEACHERS[name]) | self.teacher_options.get(name, {})

    def evaluation_tasks(self, n: int, rng: np.random.Generator) -> Tasks:
        return Region(self.space, self.target).sample(n, rng)

    def named_tasks(self, given: Any) -> list[tuple[Any, Mapping[str, Any]]]:
        """What `currl eval --tasks` was given, as pairs of a name and a dict of pins."""
        Region(self.space, given)
        return [(pins, pins) for pins in ([given] if isinstance(given, Mapping) else given)]


def two_seeds(seed: int | tuple[int, ...]) -> list[int]:
    """For a run's teacher and its learner.

    SB3 gives environment i the seed + i, so without mixing, neighbouring seeds would share most episodes.
    """
    return (np.random.SeedSequence(seed).generate_state(2) >> 2).tolist()


def keyword_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """The options of a teacher or method, apart from the two that the run supplies."""
    return {
        name: parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty and name not in ("seed", "target")
    }
