"""What the races to a solved task share: a clock, a peer's process, tuning and the table.

A *trial* is a function `(settings, seed, max_seconds)` that trains until the task is solved or the time is
up. It returns the `Stopwatch`'s result. This file imports nothing that a peer's interpreter may lack.
"""

import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

Trial = Callable[[dict, int, float], dict]
ENVS = Path(__file__).resolve().parents[1] / "envs"
FIRST_TUNING_SEED = 1000


class Stopwatch:
    """The CPU time of training alone. `with` swallows the exception by which `check` ends the training."""

    class Over(Exception):
        pass

    def __init__(
        self,
        is_solved: Callable[[], bool],
        max_seconds: float,
        next_check: Callable[[int], int] = lambda steps: steps + 1,
    ) -> None:
        self.is_solved, self.max_seconds, self.next_check = is_solved, max_seconds, next_check
        self.result = {"steps": 0, "seconds": 0.0, "solved": False}

    def __enter__(self) -> "Stopwatch":
        self._since = time.process_time()
        return self

    def __exit__(self, kind, *_) -> bool:
        return kind is self.Over

    def check(self, steps: int) -> None:
        """Call between updates."""
        result = self.result
        result["seconds"] += time.process_time() - self._since
        if result["seconds"] > self.max_seconds:
            result["steps"] = steps
            raise self.Over
        if steps >= self.next_check(result["steps"]):
            result["steps"], result["solved"] = steps, bool(self.is_solved())
        if result["solved"]:
            raise self.Over
        self._since = time.process_time()


@contextlib.contextmanager
def peer(python: str, script: str) -> Iterator[Trial]:
    """A trial that runs in `script --serve`, under another interpreter."""
    with subprocess.Popen(
        [python, script, "--serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:

        def trial(*arguments) -> dict:
            child.stdin.write(json.dumps(arguments).encode() + b"\n")
            child.stdin.flush()
            return json.loads(child.stdout.readline())

        yield trial


def serve(trial: Trial) -> None:
    with os.fdopen(os.dup(1), "w") as replies, Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)  # the peers print as they train
        for line in sys.stdin:
            print(json.dumps(trial(*json.loads(line))), file=replies, flush=True)


def candidates(choices: dict[str, list], n: int) -> list[dict]:
    rng = random.Random(FIRST_TUNING_SEED)
    return [{name: rng.choice(values) for name, values in choices.items()} for _ in range(n)]


def tune(name: str, trial: Trial, settings: list[dict], seeds: int, max_seconds: float) -> dict:
    """The settings with the least total time. Any that can no longer beat the best are cut short."""
    best, best_total = settings[0], seeds * max_seconds
    for each in settings:
        total = 0.0
        for seed in range(seeds):
            # No seed may take over twice the best mean, which keeps hopeless settings cheap.
            allowed = min(best_total - total, 2 * best_total / seeds, max_seconds)
            result = trial(each, FIRST_TUNING_SEED + seed, allowed)
            total += result["seconds"]
            if not result["solved"]:
                break
        else:
            best, best_total = each, total
            print(f"{name}: {total / seeds:.2f} s with {json.dumps(each)}", flush=True)
    return best


def race(arms: dict[str, tuple[Trial, dict, float]], seeds: int) -> None:
    """An arm is a trial, its settings and its time limit. Arms take turns; the first is the yardstick."""
    results: dict[str, list[dict]] = {name: [] for name in arms}
    for seed in range(seeds):
        for name, (trial, settings, max_seconds) in arms.items():
            results[name].append(trial(settings, seed, max_seconds))
    medians = {
        name: {key: _median(runs, key) for key in ("steps", "seconds")} for name, runs in results.items()
    }
    yardstick = next(iter(medians.values()))["seconds"][0]
    print(f"{'':36}{'solved':>7}{'steps':>12}{'CPU s':>9}{'ratio':>8}   each seed's seconds")
    for name, runs in results.items():
        (steps, steps_mark), (seconds, mark) = medians[name].values()
        solved = f"{sum(run['solved'] for run in runs)}/{seeds}"
        cells = f"{steps_mark}{steps:,.0f}", f"{mark}{seconds:.2f}", f"{mark}{seconds / yardstick:.1f}"
        each = " ".join(f"{'' if run['solved'] else '>'}{run['seconds']:.2f}" for run in runs)
        print(f"{name:36}{solved:>7}{cells[0]:>12}{cells[1]:>9}{cells[2]:>8}   {each}")


def _median(runs: list[dict], key: str) -> tuple[float, str]:
    """The median, and ">" where unsolved runs make it only a lower bound."""
    median = statistics.median(run[key] for run in runs)
    highest = statistics.median(run[key] if run["solved"] else float("inf") for run in runs)
    return median, "" if median == highest else ">"
