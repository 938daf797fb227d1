"""ACCEL in a run: the random walks that edit a `Start` count as steps."""

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from currl.methods.method import CountSteps, Method
from currl.teachers.level_replay import Accel


class AccelMethod(Method):
    """It cannot count by `extra_steps`, which also holds untrained episodes that are counted already."""

    teacher: Accel

    def join(self, model: BaseAlgorithm) -> list[BaseCallback]:
        return [CountSteps(self._new_steps)]

    def _new_steps(self) -> int:
        steps, self.teacher.uncounted_walk_steps = self.teacher.uncounted_walk_steps, 0
        return steps
