"""Teachers whose tasks are skills that they discover: DIAYN and CARML.

This is the part that needs no environment: which skill comes next, and when the real reward takes over.
`currl.methods.skills` adds the models that turn a skill into a reward.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numba import njit

from currl.errors import CurrlError, check_integer, check_number, whole
from currl.tasks import Choice, Index, RegionSpec, Tasks, TaskSpace
from currl.tasks.batch import FIRST_CODE
from currl.teacher import Teacher

MAX_SKILLS = 1000
SKILL, REAL_REWARD, FIRST_ENV_CODE = range(3)  # in a task's codes
_EPISODES_A_SKILL = 20  # that DIAYN's tally of real results remembers


class SkillTeacher(Teacher):
    """A task is a `skill`, a flag `real_reward`, and a task of the environment's target.

    So `space` has two dimensions more than the `env_space` that it was given. For `discovery_steps` the
    learner is paid for its skill, and from then on by the environment.
    """

    vec_env_builder = "currl.methods.skills.vec_env:SkillVecEnv"  # what `make_vec_env` makes for it
    needs = ("length", "real_return")
    state_fields: ClassVar[tuple[str, ...]] = ("weights", "discovered_for", "findings")

    def __init__(
        self, space: TaskSpace, seed: int | None, target: RegionSpec, skills: int, discovery_steps: int
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.skills = check_integer("skills", skills, 2, MAX_SKILLS)
        self.discovery_steps = check_integer("discovery_steps", whole(discovery_steps), 0)
        self.env_space = space
        self.space = TaskSpace(skill=Index(skills), real_reward=Choice([False, True]), **space.dimensions)
        self.weights = np.full(self.skills, 1 / self.skills)  # p(z)
        self.discovered_for = 0  # the steps of finished episodes without the real reward
        self.findings: dict[str, float] = {}  # the reward model's latest numbers

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        taken = sorted({"skill", "real_reward"} & space.dimensions.keys())
        return f"it adds dimensions of its own, so rename {taken}" if taken else None

    @property
    def is_discovering(self) -> bool:
        return self.discovered_for < self.discovery_steps

    @property
    def best_skill(self) -> int:
        """The skill that goes with the real reward."""
        return 0

    def propose(self, n: int) -> Tasks:
        table, real = np.zeros((n, FIRST_CODE + self.space.width)), not self.is_discovering
        if real:
            table[:, FIRST_CODE + SKILL], table[:, FIRST_CODE + REAL_REWARD] = self.best_skill, True
        else:
            table[:, FIRST_CODE + SKILL] = self._draw_skills(n)
        table[:, FIRST_CODE + FIRST_ENV_CODE :] = self.target.sample(n, self.rng).codes
        return Tasks(self.space, table)

    def _draw_skills(self, n: int) -> np.ndarray:
        totals = self.weights.cumsum()  # as `rng.choice` does, whose checks cost five times as much
        return (totals / totals[-1]).searchsorted(self.rng.random(n), side="right")

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        self.discovered_for += int(signals["length"].dot(1 - tasks.table[:, FIRST_CODE + REAL_REWARD]))

    def metrics(self) -> dict[str, float]:
        return {"discovery_steps": self.discovered_for, **self.findings}

    def status(self) -> str:
        if not self.is_discovering:
            return "on the real reward"
        return f"discovering skills, {self.discovered_for / self.discovery_steps:.0%} done"


class Diayn(SkillTeacher):
    """Diversity is all you need (Eysenbach et al., 2018): a skill is paid log q(z | s) − log p(z).

    The discriminator q sees the entries `features` of the flattened observation, by default all. The skill
    with the best recent real score, and then real return, is the one to be fine-tuned.
    """

    state_fields = ("tally",)

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        skills: int = 16,
        discovery_steps: int = 500_000,
        features: Sequence[int] | None = None,
    ) -> None:
        super().__init__(space, seed, target, skills, discovery_steps)
        if features is not None and not (isinstance(features, list | tuple | range) and features):
            raise CurrlError(
                f"features must list places in the observation, such as [0, 1], not {features!r}."
            )
        self.features = features and [check_integer("Each of features", each, 0) for each in features]
        self.tally = np.zeros((3, self.skills))  # fading sums of episodes, their scores and their returns

    @property
    def best_skill(self) -> int:
        played = self.tally[0] > 0
        scores, returns = self.tally[1:] / np.where(played, self.tally[0], 1)
        return int(np.lexsort((-returns, -scores, ~played))[0])

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        if self.is_discovering:  # afterwards the choice stands
            fading = (1 - 1 / (_EPISODES_A_SKILL * self.skills)) ** len(scores)
            _tally(
                self.tally, fading, *map(np.ascontiguousarray, (tasks.table, scores, signals["real_return"]))
            )
        super().observe(tasks, scores, **signals)

    def metrics(self) -> dict[str, float]:
        return {**super().metrics(), "best_skill": self.best_skill}


@njit(cache=True, boundscheck=True)
def _tally(
    tally: np.ndarray, fading: float, table: np.ndarray, scores: np.ndarray, returns: np.ndarray
) -> None:
    for row in range(len(tally)):
        for skill in range(tally.shape[1]):
            tally[row, skill] *= fading
    for row in range(len(table)):
        skill = int(table[row, FIRST_CODE + SKILL])
        tally[0, skill] += 1
        tally[1, skill] += scores[row]
        tally[2, skill] += returns[row]


class Carml(SkillTeacher):
    """Unsupervised curricula for meta-learning (Jabri et al., 2019): a skill is a cluster of trajectories.

    It is paid λ log q(s | z) − log q(s), and the clusters are fitted again every `round_steps`. A task lasts
    for a trial of `episodes` episodes, and scores what the last of them does.
    """

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        skills: int = 16,
        discovery_steps: int = 500_000,
        round_steps: int = 100_000,
        episodes: int = 4,
        reward_lambda: float = 0.99,
    ) -> None:
        super().__init__(space, seed, target, skills, discovery_steps)
        self.round_steps = check_integer("round_steps", whole(round_steps), 1)
        self.episodes = check_integer("episodes", episodes, 1, 100)
        self.reward_lambda = check_number("reward_lambda", reward_lambda, 0, 1)
