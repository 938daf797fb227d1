"""A run's settings, and the TOML files that hold them."""

import difflib
import json
import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from currl.errors import CurrlError, unknown
from currl.tasks import Choice, Dimension, Float, Index, Int

MAX_CONFIG_BYTES = 10_000_000


class RunConfig(BaseModel):
    """None leaves a setting to the problem. A run stores its config with everything filled in."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # A built-in name, a Gymnasium id or a Python file; None for a problem passed as an object.
    env: str | None
    space: dict[str, dict[str, Any]] | None = None
    apply: str | None = None
    score: str | None = None
    env_kwargs: dict[str, Any] | None = None
    target: dict[str, Any] | list[dict[str, Any]] | None = None

    teacher: str | None = None
    teacher_options: dict[str, dict[str, Any]] = {}  # by the teacher's name
    learner: str | None = None
    learner_options: dict[str, Any] = {}

    seed: int = Field(default=0, ge=0, lt=2**32)
    steps: int | None = Field(default=None, ge=1, lt=10**13)
    threshold: float | None = None
    until: float | None = None
    eval_episodes: int | None = Field(default=None, ge=200, le=1_000_000)
    eval_every_steps: int | None = Field(default=None, ge=1)
    checkpoint_every_seconds: float | None = Field(default=None, ge=0)
    threads: int = Field(default=1, ge=1, le=1024)

    def updated(self, **changes: Any) -> "RunConfig":
        """A checked copy. Options are merged into those already here, and None changes nothing."""
        changes = {name: without_numpy(value) for name, value in changes.items() if value is not None}
        given = parse_config({**self.model_dump(), **changes})
        return given.model_copy(
            update={
                "teacher_options": merged_teacher_options(self.teacher_options, given.teacher_options),
                "learner_options": self.learner_options | given.learner_options,
            }
        )

    def is_finished(self, result: dict[str, Any] | None) -> bool:
        """Whether a run with this result.json has nothing left to do."""
        if result is None:
            return False
        return result["steps"] >= self.steps or (self.until is not None and result["solved_at"] is not None)


def parse_config(values: dict[str, Any]) -> RunConfig:
    for name, value in values.items():
        if name not in RunConfig.model_fields:
            raise unknown("setting", name, RunConfig.model_fields)
        if not is_plain(value):
            raise CurrlError(
                f"The setting {name} = {value!r:.200} cannot be stored with the run. Keep to numbers, text, "
                "lists and dicts, and put anything else in a currl.Problem."
            )
    try:
        return RunConfig(**values)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, each['loc']))} is missing"
            if each["type"] == "missing"
            else f"{'.'.join(map(str, each['loc']))} = {each['input']!r}: {each['msg'].lower()}"
            for each in error.errors()
        ]
        raise CurrlError(f"Bad setting: {'; '.join(faults)}.") from None


def read_config(path: Path) -> RunConfig:
    """Settings from a TOML file. A Python file that it names lies relative to it."""
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise CurrlError(f"{path} is over {MAX_CONFIG_BYTES:,} bytes, too large for a config.")
    try:
        text = path.read_text("utf-8-sig")
        config = parse_config(tomllib.loads(text))
    except UnicodeDecodeError:
        raise CurrlError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except (tomllib.TOMLDecodeError, CurrlError) as error:
        # Quoting the line shows characters that look like others, such as a no-break space.
        at = re.search(r"\(at line (\d+)", str(error))
        line = f", in {text.split(chr(10))[int(at[1]) - 1]!a:.200}" if at else ""
        raise CurrlError(f"{path}: {error}{line}") from None
    if config.env is not None and config.env.lower().endswith(".py"):
        return config.updated(env=str((path.parent / config.env).resolve()))
    return config


def read_dimension(name: str, table: dict[str, Any]) -> Dimension:
    """One entry of [space]: `{int = [5, 60]}`, `{float = [0.1, 1], log = true}`, `{choice = [...]}`, ..."""
    match table:
        case {"int": [low, high], **rest} if not rest:
            return Int(low, high)
        case {"float": [low, high], **rest} if rest.keys() <= {"log"}:
            return Float(low, high, **rest)
        case {"choice": values, **rest} if not rest:
            return Choice(values)
        case {"index": size, **rest} if not rest:
            return Index(size)
    keys = ["int", "float", "log", "choice", "index"]
    near = [
        each for key in table if key not in keys for each in difflib.get_close_matches(key.lower(), keys, 1)
    ]
    raise CurrlError(
        f"space.{name} = {table} is no dimension.{f' Did you mean {near[0]!r}?' if near else ''} Write "
        "{int = [low, high]}, {float = [low, high], log = false}, {choice = [...]} or {index = size}."
    )


def merged_teacher_options(base: dict[str, dict], changes: dict[str, dict]) -> dict[str, dict]:
    return {name: base.get(name, {}) | changes.get(name, {}) for name in base | changes}


def without_numpy(value: Any) -> Any:
    """`value`, with Python's numbers and lists wherever it has NumPy's."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {key: without_numpy(each) for key, each in value.items()}
    return type(value)(map(without_numpy, value)) if type(value) in (list, tuple) else value


def is_plain(value: Any, exactly: bool = False) -> bool:
    """Whether JSON can hold `value`; `exactly` also rules out tuples, which come back as lists."""
    try:
        stored = json.loads(json.dumps(value, allow_nan=not exactly))
    except (TypeError, ValueError):
        return False
    return not exactly or stored == value
