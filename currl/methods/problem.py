"""`currl.Problem`: an environment with its tasks, for `currl train` and `currl compare`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from currl.errors import unknown
from currl.methods import METHODS
from currl.methods.learners import DEFAULT_LEARNER, LEARNERS
from currl.problem import BaseProblem, keyword_defaults

if TYPE_CHECKING:
    import numpy as np

    from currl.methods.training import AgentTraining
    from currl.wrappers.apply import ApplySpec, EnvSource
    from currl.wrappers.recipe import EnvRecipe
    from currl.wrappers.scoring import ScoreSpec


@dataclass
class Problem(BaseProblem):
    """`env`, `apply`, `score`, `env_kwargs` and `vec_env_cls` are as in `make_vec_env`.

    `learner_options` go to the learner's constructor, apart from `n_envs`, `normalize`, `shared_layers`
    and `final_learning_rate`.
    `pictures(training, final)` adds pictures to TensorBoard and the run folder.
    """

    env: EnvSource
    _: KW_ONLY
    apply: ApplySpec = "options"
    score: ScoreSpec = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    vec_env_cls: Callable[[list], Any] | None = None
    learner: str = DEFAULT_LEARNER
    pictures: Callable[[AgentTraining, bool], dict[str, np.ndarray]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learner not in LEARNERS:
            raise unknown("learner", self.learner, LEARNERS)

    @property
    def recipe(self) -> EnvRecipe:
        from currl.wrappers.recipe import EnvRecipe

        return EnvRecipe(self.env, self.apply, self.score, self.env_kwargs)

    def start(self, seed: int) -> AgentTraining:
        from currl.methods.training import AgentTraining

        return AgentTraining(self, seed)

    def with_learner(self, learner: str) -> Self:
        options = self.learner_options
        if not {learner, self.learner} <= {"ppo", "mix-match", DEFAULT_LEARNER}:  # which share arguments
            options = {name: value for name, value in options.items() if name == "gamma"}
        return replace(self, learner=learner, learner_options=options)

    def learner_settings(self) -> dict[str, Any]:
        return LEARNERS[self.learner].defaults | self.learner_options

    def teacher_settings(self, name: str) -> dict[str, Any]:
        method_defaults = keyword_defaults(METHODS[name]) if name in METHODS else {}
        return method_defaults | super().teacher_settings(name)
