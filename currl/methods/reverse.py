"""The reverse curriculum in a run: its walks count as steps, and a goal problem gains starts for it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from currl.methods.method import Method
from currl.wrappers.playing import Playground
from currl.wrappers.recipe import EnvRecipe

if TYPE_CHECKING:
    from currl.methods.problem import Problem


class ReverseMethod(Method):
    """Trains on `problem.with_starts()` where there is one, and is scored on the problem itself."""

    state_fields = ("counted_steps",)

    def __init__(self, problem: Problem, seed: int, **options: Any) -> None:
        super().__init__(
            problem.with_starts() if hasattr(problem, "with_starts") else problem, seed, **options
        )
        self.problem = problem
        self.counted_steps = 0

    def playground(self, n_envs: int) -> Playground:
        problem = self.problem
        recipe = EnvRecipe(problem.env, problem.apply, problem.score, problem.env_kwargs)
        return Playground(recipe, problem.space, n_envs)

    def join(self, model: BaseAlgorithm) -> list[BaseCallback]:
        return [_CountWalks(self)]


class _CountWalks(BaseCallback):
    watches_steps = False

    def __init__(self, method: ReverseMethod) -> None:
        super().__init__()
        self.method = method

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        walked = self.method.teacher.extra_steps
        self.model.num_timesteps += walked - self.method.counted_steps
        self.method.counted_steps = walked
