"""`currl new`: a problem file to start from."""

import shlex
from numbers import Integral
from pathlib import Path
from typing import Any

from currl.errors import CurrlError

TEMPLATE = Path(__file__).with_name("template.py")  # a link to envs/template.py

_PROBLEM = """\
import currl

problem = currl.Problem(
    {env!r},
    space=currl.TaskSpace(
        # Uncomment what a task should vary, and widen its range from easy to hard.
{dimensions}
    ),
    apply={apply!r},  # {reason}
{optional}
    steps=1_000_000,
)
"""


def new(env: str | None = None, *, out: Path | None = None) -> None:
    """Write a problem file to start from, for a Gymnasium id or for an environment of your own.

    Parameters
    ----------
    env
        A Gymnasium id, whose knobs the file will list. Without it, the file has a toy to replace.
    out
        A new .py file. By default, one named after the environment.
    """
    if env is not None and env.lower().endswith(".py"):
        raise CurrlError(f"{env} is no Gymnasium id. To name the file, write --out {shlex.quote(env)}.")
    name = "".join(letter if letter.isalnum() else "_" for letter in (env or "corridor").lower())
    out = out or Path(f"{name}.py")
    if out.suffix != ".py":
        raise CurrlError(f"A problem file's name must end in .py, unlike {out}.")
    if out.exists():
        raise CurrlError(f"{out} already exists, and is never overwritten. Choose another --out.")
    text = TEMPLATE.read_text("utf-8") if env is None else _problem_text(env)
    with out.open("x", encoding="utf-8") as file:
        file.write(text)
    first = "Try it as it is" if env is None else "Choose its tasks there, and then"
    print(f"Wrote {out}. {first}:\n  currl check {shlex.quote(str(out))}")


def _problem_text(env: str) -> str:
    from currl.wrappers.apply import build_env
    from currl.wrappers.knobs import constructor_arguments, numbers, switches_off

    with build_env(env) as built:
        simulator = built.unwrapped
        if hasattr(simulator, "task_space"):
            raise CurrlError(f"{env} names its own tasks, and needs no file: `currl train {env}` runs it.")
        if knobs := numbers(constructor_arguments(simulator)):
            apply, reason = "kwargs", "these are arguments of the constructor"
        else:
            apply, reason = "attributes", "these are attributes of the environment"
            knobs = numbers(vars(simulator))
        dimensions = [f"{name}={_dimension(value)}," for name, value in knobs.items()]
        if not knobs:
            apply, reason = "seed", "no number was found to vary, so a task is the seed of a level"
            dimensions = ["seed=currl.Index(1000),"]
        optional = []
        if switches := switches_off(simulator):
            optional.append(f"env_kwargs={dict.fromkeys(switches, False)},  # some knobs need a switch on")
        if knobs:
            pins = dict([next(iter(knobs.items()))])
            optional.append(f"# target={_plain(pins)},  # the tasks that matter; by default all of them")
        if built.spec and built.spec.reward_threshold is not None:
            optional.append(
                f"score='return',\n    threshold={built.spec.reward_threshold},  # counts as solved"
            )
    return _PROBLEM.format(
        env=env,
        dimensions="\n".join(f"        # {line}" for line in dimensions),
        apply=apply,
        reason=reason,
        optional="\n".join(f"    {line}" for line in optional),
    )


def _plain(pins: dict[str, Any]) -> dict[str, float]:
    return {name: int(value) if isinstance(value, Integral) else float(value) for name, value in pins.items()}


def _dimension(value: Any) -> str:
    """From half the present value to all of it: the side on which fewer environments have a limit."""
    if isinstance(value, Integral):
        return "currl.Int({}, {})".format(*sorted([-(-int(value) // 2), int(value)]))
    return "currl.Float({}, {})".format(*sorted([float(value) / 2, float(value) or 1.0]))
