"""The arms of a comparison: each teacher, at each combination of the swept settings that concern it."""

import itertools
import json
import math
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from currl.errors import CurrlError, unknown
from currl.experiments.config import RunConfig, without_numpy
from currl.experiments.folder import file_name
from currl.experiments.problems import configured, resolved
from currl.methods import METHODS
from currl.methods.problem import Problem
from currl.problem import BaseProblem
from currl.teachers import TEACHERS

BASELINE = "uniform"
MAX_ARMS = 1000

Sweep = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Arm:
    name: str
    folder: str
    config: RunConfig
    baseline: str | None  # the arm that it is judged against: uniform sampling with the same learner


def parse_assignments(texts: Sequence[str]) -> dict[str, list[Any]]:
    """`key=a,b,c` as a key with its values. They are read as TOML, or else as bare words."""
    sweep = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        if not key or not values or key in sweep:
            raise CurrlError(f"Cannot use --set {text}. Write key=value or key=a,b,c, and each key once.")
        try:
            sweep[key] = tomllib.loads(f"values = [{values}]")["values"]
        except tomllib.TOMLDecodeError:
            sweep[key] = [_word(each.strip()) for each in values.split(",")]
    return sweep


def _word(text: str) -> Any:
    try:
        return json.loads(text.lower())  # such as True, or 1e-3 beside a word
    except ValueError:
        return text


def make_arms(problem: BaseProblem, config: RunConfig, teachers: Sequence[str], sweep: Sweep) -> list[Arm]:
    # Not in `configured`: a worker process knows no teacher of the caller's but its own.
    for name in problem.teacher_options.keys() - set(TEACHERS):
        raise unknown("teacher in teacher_options", name, TEACHERS)
    for teacher in teachers:
        configured(problem, config.updated(teacher=teacher))
        if teacher in METHODS and not isinstance(problem, Problem):  # it would run without its method
            raise CurrlError(f"{teacher} works on environments, not on data sets. Choose another teacher.")
    options = {teacher: problem.teacher_settings(teacher) for teacher in teachers}
    places = {key: _place(key, options) for key in sweep}
    sweep = {key: _listed(key, values) for key, values in sweep.items()}
    for key, values in sweep.items():
        if len(values) > 1 and places[key][0] == "run":
            raise CurrlError(
                f"All arms share {key}, so it takes one value. Sweep teacher or learner options."
            )
    if math.prod(map(len, sweep.values())) * len(teachers) > MAX_ARMS:
        raise CurrlError(f"This sweep has over {MAX_ARMS:,} arms. Give fewer values.")

    def label(teacher: str, chosen: Mapping[str, Any]) -> str:
        swept = [f"{key}={value}" for key, value in chosen.items() if len(sweep[key]) > 1]
        return " ".join([teacher, *swept])

    arms: list[Arm] = []
    for teacher in teachers:
        keys = [key for key, (kind, _, owners) in places.items() if kind != "teacher" or teacher in owners]
        for combination in itertools.product(*(sweep[key] for key in keys)):
            chosen = dict(zip(keys, combination, strict=True))
            arm_config = config.updated(teacher=teacher)
            for key, value in chosen.items():
                arm_config = _assigned(problem, arm_config, *places[key][:2], value)
            shared = {key: value for key, value in chosen.items() if places[key][0] != "teacher"}
            baseline = label(BASELINE, shared) if BASELINE in teachers and teacher != BASELINE else None
            folder = file_name(name := label(teacher, chosen))
            if any(arm.folder.lower() == folder.lower() for arm in arms):
                folder = file_name(name, f"-{len(arms)}")
            arms.append(Arm(name, folder, resolved(problem, arm_config), baseline))
    return arms


def _listed(key: str, given: Any) -> list[Any]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    values = without_numpy(list(given)) if is_list else []
    if not values or len(set(map(repr, values))) < len(values):
        raise CurrlError(f"Give {key} a list of different values, not {given!r}.")
    return values


def _place(key: str, options: Mapping[str, Mapping[str, Any]]) -> tuple[str, str, list[str]]:
    """What kind of setting a key names, its own name there, and the teachers that take it."""
    scope, _, name = key.rpartition(".")
    if scope in ("learner", "env_kwargs"):
        return scope, name, []
    if not scope and name in RunConfig.model_fields:
        if name in ("env", "teacher", "seed"):
            raise CurrlError(f"{name} has its own argument. Leave it out of --set.")
        return "choice of learner" if name == "learner" else "run", name, []
    if scope not in ("", "teacher", *options):
        raise unknown("setting group", scope, ["teacher", "learner", "env_kwargs", *options])
    candidates = [scope] if scope in options else list(options)
    owners = [teacher for teacher in candidates if name in options[teacher]]
    if not scope and not owners:
        return "learner", name, []
    if not owners:
        known = [each for teacher in candidates for each in options[teacher]]
        raise unknown(f"option of {' or '.join(candidates)}", name, known)
    if not scope and name in ("learning_rate", "batch_size", "gamma"):  # learners have these too
        raise CurrlError(f"{name} is ambiguous. Write teacher.{name} or learner.{name}.")
    return "teacher", name, owners


def _assigned(problem: BaseProblem, config: RunConfig, kind: str, name: str, value: Any) -> RunConfig:
    if kind == "teacher":
        return config.updated(teacher_options={config.teacher: {name: value}})
    if kind == "learner":
        return config.updated(learner_options={name: value})
    if kind == "env_kwargs":
        present = getattr(configured(problem, config), "env_kwargs", {})
        return config.updated(env_kwargs={**present, name: value})
    return config.updated(**{name: value})
