"""DIAYN and CARML in `currl train`."""

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from currl.errors import CurrlError
from currl.methods.learners import LEARNERS
from currl.methods.method import Method
from currl.methods.skills.vec_env import SkillPlayground, SkillVecEnv
from currl.methods.skills.worlds import BatchedWorld
from currl.teachers.skills import SkillTeacher


class SkillMethod(Method):
    """The reward model belongs to the training environment, and is saved with it."""

    teacher: SkillTeacher
    env: SkillVecEnv

    @property
    def is_batched(self) -> bool:
        return isinstance(self.env.batch.world, BatchedWorld)

    def playground(self, n_envs: int) -> SkillPlayground:
        return SkillPlayground(self.recipe, self.teacher, self.problem.space, n_envs)


class CarmlMethod(SkillMethod):
    def join(self, model: BaseAlgorithm) -> list[BaseCallback]:
        if not LEARNERS[self.problem.learner].recurrent:
            raise CurrlError(
                f"carml needs a learner with memory, and {self.problem.learner} has none. "
                "Use --learner currl-lstm."
            )
        return []
