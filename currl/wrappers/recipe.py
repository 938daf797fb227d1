"""Everything needed to make one more copy of a teacher's environment."""

import functools
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from currl.tasks import TaskSpace
from currl.teacher import Teacher
from currl.wrappers.apply import ApplySpec, EnvSource, env_builder, layers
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
        build = env_builder(self.env, teacher.space, self.apply, **self.env_kwargs)
        return functools.partial(
            TaskReceiver, build, teacher.space, self.apply, "trajectory" in teacher.needs
        )

    def trial_copy(self, space: TaskSpace) -> TaskReceiver:
        """A copy whose normalisers learn nothing, so that its episodes can be compared."""
        build = env_builder(self.env, space, self.apply, **self.env_kwargs)

        def frozen(**task: Any) -> gymnasium.Env:
            env = build(**task)
            for layer in layers(env):
                if isinstance(layer, NormalizeObservation | NormalizeReward):
                    layer.update_running_mean = False
            return env

        return TaskReceiver(frozen, space, self.apply)

    def check(self, teacher: Teacher) -> None:
        """Probe a copy in this process, where an error is readable."""
        with self.trial_copy(teacher.space) as receiver:
            probe(receiver, teacher, self.score)
