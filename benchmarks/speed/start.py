"""How long currl takes to start, and to compile on a first run."""

import statistics
import tempfile

from benchmarks.speed.clock import new_process
from benchmarks.speed.problems import environment_problems
from benchmarks.speed.report import MAX_COMPILE_SECONDS, MAX_START_SECONDS
from currl.experiments.problems import PROBLEMS

STARTS = {"import currl": ("-c", "import currl"), "currl --help": ("-m", "currl", "--help")}
LIMITS = {"import gymnasium": 5, "import stable_baselines3, numba": 1}  # which no run can avoid; repeats
MANY_KERNELS = ("key-door-light", "tscl-sampling")

_FIRST_RUN = """
import sys, time
from numba.core import event
import currl

class Clock(event.Listener):
    seconds = depth = 0

    def on_start(self, event):
        if not self.depth:
            self.seconds -= time.process_time()
        self.depth += 1

    def on_end(self, event):
        self.depth -= 1
        if not self.depth:
            self.seconds += time.process_time()

with event.install_listener("numba:compiler_lock", Clock()) as clock:
    currl.train(sys.argv[1], teacher=sys.argv[2], steps=100_000, out=sys.argv[3])
print(clock.seconds)
"""


def started(arguments, repeats):
    _, seconds, megabytes = zip(*(new_process(*arguments) for _ in range(repeats)), strict=True)
    return statistics.median(seconds), max(megabytes)


def first_run(problem, teacher):
    """The seconds of compiling and of the whole run, and the peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = "-c", _FIRST_RUN, problem, teacher, f"{folder}/run"
        output, seconds, megabytes = new_process(*arguments, NUMBA_CACHE_DIR=f"{folder}/cache")
    return float(output.splitlines()[-1]), seconds, megabytes


def measure(report):
    report.table("Starting", "Command", "Seconds", "Peak MB")
    for name, arguments in STARTS.items():
        seconds, megabytes = started(arguments, 5)
        report.row(f"`{name}`", report.limited(f"`{name}`", seconds, MAX_START_SECONDS, "{:.2f}"), megabytes)
    for code, repeats in LIMITS.items():
        seconds, megabytes = started(("-c", code), repeats)
        report.row(f"`{code}`", f"{seconds:.2f}", megabytes)

    heads = "Teacher", "Compiling", "Whole run", "Peak MB"
    report.table("A first run of 100,000 steps, in seconds", "Environment", *heads)
    pairs = [(name, PROBLEMS[name].teacher) for name in report.chosen(environment_problems())]
    for problem, teacher in pairs if report.only else [*pairs, MANY_KERNELS]:
        compiling, seconds, megabytes = first_run(problem, teacher)
        cell = report.limited(
            f"Compiling `{problem}` with `{teacher}`", compiling, MAX_COMPILE_SECONDS, "{:.1f}"
        )
        report.row(f"`{problem}`", f"`{teacher}`", cell, seconds, megabytes)
