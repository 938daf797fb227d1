"""The built-in problems `point-maze` and `point-mass`, with their variants."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

from currl.envs import make_batched
from currl.envs.point import BatchedPoint
from currl.methods.problem import Problem

_MAZE, _MASS = "currl/PointMaze-v0", "currl/PointMass-v0"

# A rollout outlasts most episodes and advantages are nearly plain returns: with so sparse a reward, the
# errors of a young value function would otherwise outweigh it.
_LEARNER_OPTIONS = {
    "n_envs": 128,
    "n_steps": 256,
    "policy_kwargs": {"net_arch": {"pi": [64, 64], "vf": [32, 32]}},
    "normalize": "none",
    "n_epochs": 3,
    "batch_size": 1024,
    "learning_rate": 2e-3,
}
_WORLD_OPTIONS = {
    _MAZE: {"gamma": 0.995, "gae_lambda": 0.98, "ent_coef": 0.01},  # corners are found by exploring
    _MASS: {"gamma": 0.99, "gae_lambda": 1.0, "ent_coef": 0.003},
}


@dataclass(kw_only=True)
class PointProblem(Problem):
    """Its space and target follow `env_kwargs`, unless they were set as well."""

    #: The `env_kwargs`, space and target as the environment last gave them.
    defaults: tuple[dict[str, Any], Any, Any] = field(repr=False)

    def __post_init__(self) -> None:
        kwargs, space, target = self.defaults
        self.env_kwargs = kwargs | self.env_kwargs
        if self.env_kwargs != kwargs:
            batch = self.batch()
            self.defaults = self.env_kwargs, batch.task_space, batch.target
            self.space = batch.task_space if self.space is space else self.space
            self.target = batch.target if self.target is target else self.target
        super().__post_init__()

    def batch(self) -> BatchedPoint:
        batch = make_batched(self.env, 1, **self.env_kwargs)
        assert isinstance(batch, BatchedPoint)
        return batch

    def with_starts(self) -> Self:
        """The form whose tasks set the start, with the same tasks as its target."""
        if "start" in self.space.dimensions:
            return self
        both = replace(self, env_kwargs={"vary": "both"}, target=None)
        origin = {"start": [0.0] * both.space["start"].width}
        parts: Any = self.target if isinstance(self.target, list | tuple) else [self.target or {}]
        return replace(both, target=[origin | part for part in parts])


def _pictures(training: Any, final: bool) -> dict[str, Any]:
    from currl.methods.point_pictures import point_pictures  # Matplotlib is slow to load

    return point_pictures(training, final)


def _problem(env: str, steps: int, teacher: str = "goal-gan", **env_kwargs: Any) -> PointProblem:
    batch: Any = make_batched(env, 1, **env_kwargs)
    teacher_options = {}
    if "vary" not in env_kwargs:  # only the origin is scored, and walks from the goals seldom end there
        teacher_options["reverse"] = {"target_share": 0.3}
    if env_kwargs.get("layout") == "u":  # with less, the generator can stay on goals at the edge of a wall
        teacher_options["goal-gan"] = {"noise": 0.08}
    if env_kwargs.get("dimensions", 2) > 2:  # with more, most goals land outside the narrow dimensions
        teacher_options["goal-gan"] = {"noise": 0.02}
    return PointProblem(
        env,
        space=batch.task_space,
        target=batch.target,
        env_kwargs=env_kwargs,
        defaults=(env_kwargs, batch.task_space, batch.target),
        teacher=teacher,
        steps=steps,
        threshold=0.9,
        eval_episodes=512,
        learner_options=copy.deepcopy(_LEARNER_OPTIONS) | _WORLD_OPTIONS[env],
        teacher_options=teacher_options,
        pictures=_pictures,
    )


maze = _problem(_MAZE, 10_000_000, layout="u")
maze_starts = _problem(_MAZE, 10_000_000, "reverse", layout="u", vary="start")
spiral = _problem(_MAZE, 25_000_000, layout="spiral")
spiral_starts = _problem(_MAZE, 20_000_000, "reverse", layout="spiral", vary="start")
mass, mass_3, mass_4, mass_5, mass_6 = (_problem(_MASS, 6_000_000, dimensions=n) for n in range(2, 7))
