"""A teacher for Stable-Baselines3: `make_vec_env`."""

import pkgutil
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from currl.envs import make_batched
from currl.errors import check_integer
from currl.teacher import Teacher
from currl.wrappers.apply import ApplySpec, EnvSource
from currl.wrappers.batched_vec_env import BatchedVecEnv
from currl.wrappers.feed import TaskFeed
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.scoring import ScoreSpec
from currl.wrappers.serial import SerialVecEnv
from currl.wrappers.teacher_vec_env import TeacherVecEnv
from currl.wrappers.worker_vec_env import WorkerVecEnv

MAX_ENVS = 1_000_000


def make_vec_env(
    env: EnvSource,
    teacher: Teacher,
    n_envs: int = 1,
    apply: ApplySpec = "options",
    score: ScoreSpec = None,
    seed: int | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: Callable[[list], VecEnv] | None = None,
) -> TeacherVecEnv:
    """An SB3 `VecEnv` that asks and tells by itself. An episode's last info holds "task".

    `env` is an id or a factory. `apply` is how a task reaches it: "options", "attributes", "kwargs",
    "seed", or a function `(env, task)`. `score` is an info key, "return", or a function of the last info.
    Built-in environments run batched, unless `vec_env_cls` or another `apply` is given.
    """
    check_integer("n_envs", n_envs, 1, MAX_ENVS)
    if seed is not None:
        seed = check_integer("seed", seed, 0)
    builder = getattr(teacher, "vec_env_builder", None)  # a path, since teachers import no learners
    build = pkgutil.resolve_name(builder) if builder else vec_env_from
    venv = build(EnvRecipe(env, apply, score, env_kwargs or {}), teacher, n_envs, vec_env_cls)
    if seed is not None:
        venv.seed(seed)
    return venv


def vec_env_from(
    recipe: EnvRecipe,
    teacher: Teacher,
    n_envs: int,
    vec_env_cls: Callable[[list], VecEnv] | None = None,
    check: bool = True,
) -> TeacherVecEnv:
    """`check=False` skips the probe, for further copies of an environment that has passed it."""
    batch = None
    if vec_env_cls is None and recipe.apply == "options":
        batch = make_batched(recipe.env, n_envs, **recipe.env_kwargs)
    # A batch resets its rows in this process, after their scores are told, so it has no need to ask early.
    feed = TaskFeed(teacher, n_envs, recipe.score, lookahead=batch is None)
    if check:
        recipe.check(teacher)
    if batch is not None:
        return BatchedVecEnv(batch, feed, recipe)
    return WorkerVecEnv(
        (vec_env_cls or SerialVecEnv)([recipe.receiver_factory(teacher)] * n_envs), feed, recipe
    )
