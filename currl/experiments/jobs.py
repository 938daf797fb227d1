"""A comparison's runs as jobs, and this machine's way to get them done."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from currl.experiments import folder as names
from currl.experiments.config import RunConfig
from currl.experiments.parallel import Workers, notify
from currl.experiments.problems import stored_problem
from currl.experiments.progress import Status
from currl.experiments.training import resume_run, start_run, started
from currl.problem import BaseProblem
from currl.teacher import Teacher
from currl.teachers import TEACHERS

Show = Callable[[str, Status], None]


@dataclass(frozen=True)
class Job:
    """One run, with all that another process needs for it."""

    name: str
    folder: Path
    config: RunConfig
    problem: BaseProblem | None  # None if the config names it
    teacher_class: type[Teacher]  # the caller may have registered it

    def check(self) -> None:
        """Build the teacher, environment and learner, to hear of any bad setting."""
        with started(self._base_problem(), self.config):
            pass

    def run(self, show: Show = notify) -> None:
        """Start the run, or resume it."""

        def show_own(status: Status) -> None:
            show(self.name, status)

        if (self.folder / names.CONFIG).exists():
            resume_run(self.folder, self._base_problem(), show_own, self.config.steps)
        else:
            start_run(self.folder, self.config, self._base_problem(), show_own)

    def _base_problem(self) -> BaseProblem:
        problem = self.problem or stored_problem(self.config)
        if str(self.config.teacher) not in TEACHERS:
            TEACHERS.register(str(self.config.teacher), self.teacher_class)
        return problem


class LocalPool(Workers):
    def check(self, jobs: list[Job]) -> None:
        self.map(Job.check, [(job,) for job in jobs])

    def run(self, jobs: list[Job], show: Show) -> None:
        self.map(Job.run, [(job,) for job in jobs], show)
