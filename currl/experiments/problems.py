"""From ENV, as the commands take it, to a problem and a run's full settings."""

import dataclasses
import difflib
import runpy
import sys
from pathlib import Path
from typing import Any

import gymnasium

from currl.errors import CurrlError, unknown
from currl.experiments.config import (
    RunConfig,
    is_plain,
    merged_teacher_options,
    read_config,
    read_dimension,
)
from currl.methods.problem import Problem
from currl.problem import BaseProblem
from currl.registry import Registry
from currl.tasks import TaskSpace
from currl.wrappers.apply import build_env

PROBLEMS: Registry[BaseProblem] = Registry(
    "environment",
    "currl.problems",
    {
        "key-door-light": "currl.methods.key_door_light:problem",
        "digits": "currl.supervised.digits:problem",
        "addition": "currl.supervised.addition:problem",
        "programs": "currl.supervised.programs:problem",
        "catch": "currl.methods.catch:problem",
        "hallway": "currl.methods.hallway:problem",
        "maze": "currl.methods.maze:problem",
        "room": "currl.methods.room:positions",
        "room-pixels": "currl.methods.room:pixels",
        "point-maze": "currl.methods.point:maze",
        "point-maze-starts": "currl.methods.point:maze_starts",
        "point-maze-spiral": "currl.methods.point:spiral",
        "point-maze-spiral-starts": "currl.methods.point:spiral_starts",
        "point-mass": "currl.methods.point:mass",
        "point-mass-3": "currl.methods.point:mass_3",
        "point-mass-4": "currl.methods.point:mass_4",
        "point-mass-5": "currl.methods.point:mass_5",
        "point-mass-6": "currl.methods.point:mass_6",
    },
)

Env = str | Path | BaseProblem

_SHARED_SETTINGS = ("teacher", "steps", "threshold", "eval_episodes", "eval_every_steps")
_ENVIRONMENT_SETTINGS = ("target", "apply", "score", "env_kwargs")


def load_problem(env: Env) -> BaseProblem:
    """The problem that a built-in name, a TOML config, a Python file or a Gymnasium id stands for."""
    config, problem = load(env)
    return configured(problem, config)


def load(env: Env, **settings: Any) -> tuple[RunConfig, BaseProblem]:
    """ENV's settings with `settings` over them, and its problem before they are applied."""
    if isinstance(env, BaseProblem):
        return RunConfig(env=None).updated(**settings), env
    if not isinstance(env, str | Path):
        raise CurrlError(f"Name the environment by text or a currl.Problem, not by {env!r}.")
    suffix = Path(env).suffix.lower()
    if suffix == ".toml":
        config = read_config(_existing(env))
    else:
        config = RunConfig(env=str(_existing(env).resolve() if suffix == ".py" else env))
    config = config.updated(**settings)
    return config, base_problem(config)


def base_problem(config: RunConfig) -> BaseProblem:
    name = config.env
    if name is None:
        raise CurrlError("This run was given its problem as an object. Pass that again, as `problem=`.")
    if name.lower().endswith(".py"):
        return _from_file(_existing(name))
    if name in PROBLEMS:
        return PROBLEMS[name]
    if config.space is not None:
        return Problem(name, space=_space(config.space))
    if name not in gymnasium.registry:
        files = [f"{name}.py", f"{name}.toml"]
        near = [each for each in files if Path(each).is_file()]
        if near := near or difflib.get_close_matches(name, gymnasium.registry, 1, 0.8):
            raise CurrlError(f"Unknown environment {name!r}. Did you mean {near[0]}?")
        raise CurrlError(f"{unknown('environment', name, PROBLEMS)} Or give your own .py or .toml file.")
    simulator = build_env(name, **config.env_kwargs or {}).unwrapped
    simulator.close()
    if not hasattr(simulator, "task_space"):
        raise CurrlError(
            f"{name} has no task_space. Name its tasks under [space] in a .toml config, or in the problem "
            f"file that `currl new {name}` writes."
        )
    return Problem(name, space=simulator.task_space, target=getattr(simulator, "target", None))


def stored_problem(config: RunConfig) -> BaseProblem:
    """The problem of a `resolved` config. Options that a built-in one has gained since are left out."""

    def unstored(options: dict[str, Any]) -> dict[str, Any]:
        return {name: options[name] for name in options.keys() - _storable(options).keys()}

    problem = base_problem(config)
    if config.env not in PROBLEMS:
        return problem
    return dataclasses.replace(
        problem,
        learner_options=unstored(problem.learner_options),
        teacher_options={name: unstored(options) for name, options in problem.teacher_options.items()},
    )


def configured(problem: BaseProblem, config: RunConfig) -> BaseProblem:
    if config.learner not in (None, problem.learner):
        problem = problem.with_learner(str(config.learner))
    changes = config.model_dump(include={*_SHARED_SETTINGS, *_ENVIRONMENT_SETTINGS}, exclude_none=True)
    for name in changes:
        if not hasattr(problem, name):
            raise CurrlError(f"A {type(problem).__name__} has no setting {name!r}. Leave it out.")
    if config.space is not None:
        changes["space"] = _space(config.space)
    teacher_options = merged_teacher_options(problem.teacher_options, config.teacher_options)
    for name in (changes.get("teacher", problem.teacher), *config.teacher_options):
        known = {*problem.teacher_settings(name), "target"}
        for option in config.teacher_options.get(name, {}).keys() - known:  # also of teachers not in use
            raise unknown(f"{name} option", option, known)
    learner_options = problem.learner_options | config.learner_options
    return dataclasses.replace(
        problem, **changes, teacher_options=teacher_options, learner_options=learner_options
    )


def resolved(problem: BaseProblem, config: RunConfig) -> RunConfig:
    """`config` with every default written in, so that later changes to them leave the run as it is."""
    problem = configured(problem, config)
    filled = {name: getattr(problem, name) for name in (*_SHARED_SETTINGS, "learner")}
    filled["eval_every_steps"] = problem.eval_every_steps or max(problem.steps // 100, 1)
    if config.until is not None:
        filled["threshold"] = config.until
    return config.updated(
        **filled,
        **_storable({name: getattr(problem, name, None) for name in _ENVIRONMENT_SETTINGS}),
        teacher_options={problem.teacher: _storable(problem.teacher_settings(problem.teacher))},
        learner_options=_storable(problem.learner_settings()),
    )


def _storable(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if is_plain(value, exactly=True)}


def short_name(config: RunConfig) -> str:
    return "problem" if config.env is None else Path(config.env).stem


def _space(tables: dict[str, dict[str, Any]]) -> TaskSpace:
    return TaskSpace(**{name: read_dimension(name, table) for name, table in tables.items()})


def _existing(path: str | Path) -> Path:
    if not Path(path).is_file():
        raise CurrlError(f"There is no file {path}. Check the path.")
    return Path(path)


def _from_file(path: Path) -> BaseProblem:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours, as under `python FILE`
    try:
        problem = runpy.run_path(str(path), run_name=f"currl_problem_{path.stem}").get("problem")
    except ModuleNotFoundError as error:
        raise CurrlError(f"{path} imports {error.name}, which is not installed. Install it.") from None
    if not isinstance(problem, BaseProblem):
        raise CurrlError(f"{path} must set `problem = currl.Problem(...)` at its top level.")
    return problem
