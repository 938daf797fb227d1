"""`currl train`, `compare`, `resume`, `eval` and `report`."""

import json as json_module
import re
import shlex
import sys
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, Token

from currl.cli.output import print_table

_MULTIPLES = {"k": 10**3, "M": 10**6, "G": 10**9}


def _count(_: Any, tokens: Sequence[Token]) -> int:
    """Reads a number as people write it, and as the tables print it."""
    text = re.sub(r",(?=\d{3}\b)", "", tokens[0].value)
    try:
        unit = _MULTIPLES.get(text[-1:])
        number = Fraction(text[:-1]) * unit if unit else Fraction(str(float(text)))
    except (ValueError, ZeroDivisionError):
        number = None
    if number is None or number.denominator != 1:
        raise ValueError("Write a whole number, such as 200000, 2e5, 200k or 0.2M.")
    return int(number)


Env = Annotated[str, Parameter(help="A name from `currl list`, a TOML config, or a Python file.")]
Count = Annotated[int | None, Parameter(converter=_count)]
Steps = Annotated[
    Count, Parameter(help="The budget in steps, the teacher's own included, such as 200k or 5M.")
]
Until = Annotated[float | None, Parameter(help="Stop once the score on the target reaches this.")]
Learner = Annotated[str | None, Parameter(help="A learner from `currl list`, such as ppo, dqn or sac.")]
Out = Annotated[Path | None, Parameter(help="A new folder. By default, one under runs/.")]
Workers = Annotated[int | None, Parameter(help="How many runs go side by side. By default, one a core.")]
Ray = Annotated[str | None, Parameter(help="The address of a Ray cluster to spread the runs over.")]


def train(
    env: Env,
    *,
    teacher: str | None = None,
    seed: int | None = None,
    steps: Steps = None,
    until: Until = None,
    learner: Learner = None,
    assignments: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
    out: Out = None,
) -> None:
    """Train one learner with one teacher.

    Parameters
    ----------
    teacher
        A teacher from `currl list`. By default, auto.
    seed
        One seed gives one run, exactly. By default, 0.
    assignments
        An option, such as teacher.sharpness=3 or learner.gamma=0.95. May be repeated.
    """
    from currl.experiments import training
    from currl.experiments.arms import parse_assignments

    settings = {"teacher": teacher, "seed": seed, "steps": steps, "until": until, "learner": learner}
    options = parse_assignments(assignments)
    _print_result(training.train(env, out=out, progress=True, assignments=options, **settings))


def compare(
    env: Env,
    *,
    teachers: str = "auto",
    seeds: int = 5,
    seed: int | None = None,
    steps: Steps = None,
    until: Until = None,
    learner: Learner = None,
    assignments: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
    no_baseline: bool = False,
    out: Out = None,
    workers: Workers = None,
    ray: Ray = None,
) -> None:
    """Train with several teachers on the same seeds, and say whether they beat uniform sampling.

    Parameters
    ----------
    teachers
        Names from `currl list`, with commas between them.
    seeds
        How many runs for each teacher. A verdict takes at least 5.
    seed
        The first seed. By default, 0.
    assignments
        An option, or values to sweep, such as teacher.sharpness=1,2,4. May be repeated.
    no_baseline
        Do not add the teacher uniform.
    """
    from currl.experiments import comparing
    from currl.experiments.arms import parse_assignments

    settings: dict[str, Any] = {"seed": seed, "steps": steps, "until": until, "learner": learner}
    settings |= {"sweep": parse_assignments(assignments), "baseline": not no_baseline}
    _print_result(
        comparing.compare(env, teachers, seeds, out=out, workers=workers, ray=ray, progress=True, **settings)
    )


def resume(folder: Path, *, steps: Count = None, workers: Workers = None, ray: Ray = None) -> None:
    """Finish a run or a comparison from its last good checkpoints.

    Parameters
    ----------
    folder
        What `train` or `compare` wrote.
    steps
        A new, larger total for each run.
    """
    from currl.experiments import comparing

    _print_result(comparing.resume(folder, steps=steps, workers=workers, ray=ray, progress=True))


def evaluate(
    folder: Path,
    *,
    tasks: Path | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    json: bool = False,
) -> None:
    """Score a run's latest checkpoint on its target, or on the tasks in a file.

    Parameters
    ----------
    folder
        What `train` wrote.
    tasks
        A JSON file with a list of objects, each of which pins some or all dimensions.
    episodes
        How many to play, of the target or of each task in the file.
    seed
        For other episodes than those of the run's own evaluation.
    json
        Print one JSON object in place of the table.
    """
    from currl.experiments import training
    from currl.experiments.folder import read_json

    pins = None if tasks is None else read_json(tasks)
    result = training.evaluate(folder, tasks=pins, episodes=episodes, seed=seed)
    if json:
        print(json_module.dumps(result))
        return
    rows = [
        [
            str(name),
            f"{each['score']:.4g}",
            "{:.4g} to {:.4g}".format(*each["interval"]),
            str(each["episodes"]),
        ]
        for name, each in [*((row["task"], row) for row in result.get("tasks", ())), ("all", result)]
    ]
    print_table([["target" if tasks is None else "tasks", "score", "95% interval", "episodes"], *rows])


def report(folder: Path) -> None:
    """Write report.html, with figures and CSV files, for a comparison or a run, finished or not."""
    from currl.experiments.comparison import Comparison
    from currl.experiments.reporting import write_report
    from currl.experiments.verdict import summarise

    comparison = Comparison.read(folder)
    summary = summarise(comparison)
    _print_summary(summary, write_report(comparison, summary))


def _print_summary(summary: dict[str, Any], page: Path) -> None:
    from currl.experiments.verdict import table_rows

    print_table(table_rows(summary))
    print(f"{summary['verdict']}\nThe report: {page}")


def _print_result(result: Any) -> None:
    if hasattr(result, "summary"):
        _print_summary(result.summary, result.folder / "report.html")
    else:
        solved = "no" if result.solved_at is None else f"at {result.solved_at:,} steps"
        row = [f"{result.steps:,}", f"{result.seconds:.1f}", f"{result.score:.4g}", solved]
        print_table([["steps", "seconds", "score on the target", "solved"], row])
    print(f"Written to {result.folder}. To see the curves:")
    print(f"  {_tensorboard_command()} --logdir {shlex.quote(str(result.folder))}")


def _tensorboard_command() -> str:
    """The one beside this Python, whose environment may not be activated."""
    import shutil

    own = Path(sys.executable).with_name("tensorboard")
    if not own.exists() or shutil.which("tensorboard") == str(own):
        return "tensorboard"
    return shlex.quote(str(own.relative_to(Path.cwd()) if own.is_relative_to(Path.cwd()) else own))
