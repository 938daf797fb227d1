"""Each command: as its Python function in a warm process, and from the command line in a new one.

A case takes a size and an empty folder, prepares its input there, and returns the function and the command's
arguments. Only one of the two is then run.
"""

import contextlib
import functools
import io
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import currl
from benchmarks.speed.clock import forked, new_process, once
from benchmarks.speed.problems import untrained
from benchmarks.speed.report import require
from benchmarks.speed.teachers import clusters
from currl import cli
from currl.experiments.problems import PROBLEMS

ENV = "key-door-light"
STORED_STEPS = 40_960


@functools.cache
def stored_comparison():
    """One seed of `auto` and of `uniform`, in a folder that lasts as long as the process."""
    keeper = tempfile.TemporaryDirectory()
    return currl.compare(ENV, seeds=1, steps=STORED_STEPS, out=Path(keeper.name, "comparison")).folder, keeper


def stored_run(folder):
    return shutil.copytree(stored_comparison()[0] / "auto" / "seed-0", folder / "run")


def train(steps, folder):
    out = folder / "run"
    return functools.partial(currl.train, ENV, steps=steps, out=out), [ENV, "--steps", steps, "--out", out]


def compare(steps, folder):
    """Two teachers on two seeds share the steps."""
    settings = {"seeds": 2, "steps": steps // 4, "out": folder / "comparison"}
    return functools.partial(currl.compare, ENV, **settings), [ENV, *_options(settings)]


def resume(steps, folder):
    run, total = stored_run(folder), STORED_STEPS + steps
    return functools.partial(currl.resume, run, steps=total), [run, "--steps", total]


def evaluate(episodes, folder):
    run = stored_run(folder)
    return functools.partial(currl.evaluate, run, episodes=episodes), [run, "--episodes", episodes]


def report_of(runs, folder):
    """Copies of two real runs: a report costs the same whatever the numbers in it."""
    real, seeds = stored_comparison()[0], list(range(runs // 2))
    description = json.loads((real / "comparison.json").read_text())
    for arm in description["arms"]:
        for seed in seeds:
            copy = folder / arm["folder"] / f"seed-{seed}"
            shutil.copytree(real / arm["folder"] / "seed-0", copy, copy_function=os.link)
    (folder / "comparison.json").write_text(json.dumps({**description, "seeds": seeds}))
    return functools.partial(currl.report, folder), [folder]


def check(_, folder):
    problem = PROBLEMS[ENV]
    return functools.partial(currl.check_env, problem.env, problem.space), [ENV]


def select(rows, folder):
    header = ",".join([*(f"x{column}" for column in range(20)), "label"])
    np.savetxt(folder / "data.csv", np.column_stack(clusters(rows)), "%.4g", ",", header=header, comments="")
    return _in_process("select", folder / "data.csv", "--target", "label", "--out", folder / "chosen.csv")


def new(_, folder):
    return _in_process("new", "CartPole-v1", "--out", folder / "problem.py")


def list_names(_, folder):
    return _in_process("list")


def reproduce(_, folder):
    settings = {"out": folder / "result"}
    function = functools.partial(currl.reproduce, "exemplars", quick=True, **settings)
    return function, ["exemplars", "--quick", *_options(settings)]


def _in_process(name, *arguments):
    """For a command that has no function of its own."""

    def run():
        if cli.main([name, *map(str, arguments)]):
            raise RuntimeError(f"currl {name} failed")

    return run, arguments


def _options(settings):
    return [part for name, value in settings.items() for part in (f"--{name}", value)]


def bare_training(steps):
    """With no evaluation, log or checkpoint."""
    with untrained(ENV) as training:
        return once(lambda: training.run(steps, lambda: None))


def one_forest(rows):
    return once(lambda: RandomForestClassifier(random_state=0).fit(*clusters(rows)))


#: By name: the case, its smallest size, that size's unit, and the bare work that limits it.
COMMANDS = {
    "train": (train, 40_960, "steps", bare_training),
    "compare": (compare, 40_960, "steps", bare_training),
    "resume": (resume, 40_960, "steps", bare_training),
    "eval": (evaluate, 100, "episodes", None),
    "report": (report_of, 2, "runs", None),
    "check": (check, None, "", None),
    "select": (select, 200, "rows", one_forest),
    "new": (new, None, "`CartPole-v1`", None),
    "list": (list_names, None, "", None),
    "reproduce": (reproduce, None, "`exemplars --quick`", None),
}


@contextlib.contextmanager
def _silence():
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def in_python(case, size):
    with tempfile.TemporaryDirectory() as folder, _silence():
        return once(case(size, Path(folder))[0])


def from_command_line(name, case, size):
    with tempfile.TemporaryDirectory() as folder:
        output, seconds, megabytes = new_process("-m", "currl", name, *case(size, Path(folder))[1])
        return seconds, megabytes, output.replace(f"{folder}/", "")


def measure(report):
    require("command", [name for name in cli.app if not name.startswith("-")], COMMANDS)
    stored_comparison()  # which also loads the kernels and libraries
    bare = functools.cache(lambda limit, size: forked(limit, size)[0])
    heads = (
        "Python, 1×",
        "10×",
        "100×",
        "Growth",
        "Bare work, 100×",
        "Command, 1×",
        "100×",
        "Peak MB, 1×",
        "100×",
    )
    report.table("Seconds", "Command", "1× is", *heads)
    chosen = None
    for name in report.chosen(COMMANDS):
        case, smallest, unit, limit = COMMANDS[name]
        sizes = [smallest, 10 * smallest, 100 * smallest] if smallest else [None]
        warm = [forked(in_python, case, size)[0] for size in sizes]
        (first, first_peak, _), *last = (from_command_line(name, case, size) for size in sizes[::2])
        if smallest:
            growth, limit = (
                report.growth(f"`{name}`", np.divide(warm, sizes)),
                limit and bare(limit, sizes[-1]),
            )
            cells = f"{smallest:,} {unit}", *warm, growth, limit, first, last[0][0], first_peak, last[0][1]
        else:
            cells = unit, *warm, None, None, None, None, first, None, first_peak, None
        report.row(f"`{name}`", *cells)
        if name == "select":
            chosen = last[0][2]
    if chosen:
        print(f"\nWhat the largest `currl select` says:\n\n```text\n{chosen.strip()}\n```")
