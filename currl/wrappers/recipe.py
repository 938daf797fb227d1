"""Everything needed to make one more copy of a teacher's environment."""

import functools
from dataclasses import dataclass, field
from typing import Any

from currl.teacher import Teacher
from currl.wrappers.apply import ApplySpec, EnvSource, build_env
from currl.wrappers.probe import probe
from currl.wrappers.receiver import TaskReceiver
from currl.wrappers.scoring import ScoreSpec


@dataclass(frozen=True)
class EnvRecipe:
    env: EnvSource
    apply: ApplySpec = "options"
    score: ScoreSpec = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)

    def receiver_factory(self, teacher: Teacher) -> functools.partial[TaskReceiver]:
        """A function for a worker to call. It holds the teacher's space, but never the teacher."""
        build = functools.partial(build_env, self.env, **self.env_kwargs)
        return functools.partial(
            TaskReceiver, build, teacher.space, self.apply, "trajectory" in teacher.needs
        )

    def check(self, teacher: Teacher) -> None:
        """Probe a copy in this process, where an error is readable."""
        with self.receiver_factory(teacher)() as receiver:
            probe(receiver, teacher, self.score)
