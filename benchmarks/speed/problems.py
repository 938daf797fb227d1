"""The built-in problems, and short spells of training on them."""

import contextlib
import time

from currl.experiments.problems import PROBLEMS, load
from currl.experiments.training import started


def distinct_problems():
    """The first name for each pair of an environment, or kind of data, and the names of its dimensions."""
    first = {}
    for name in PROBLEMS.names():
        problem = PROBLEMS[name]
        first.setdefault((getattr(problem, "env", type(problem)), *problem.space.dimensions), name)
    return list(first.values())


def environment_problems():
    """The first name for each environment."""
    first = {getattr(PROBLEMS[name], "env", None): name for name in reversed(PROBLEMS.names())}
    return [name for name in PROBLEMS.names() if name in first.values() and hasattr(PROBLEMS[name], "env")]


@contextlib.contextmanager
def untrained(problem_name, teacher=None):
    config, problem = load(problem_name, teacher=teacher, seed=0)
    with started(problem, config) as (_, training):
        yield training


class _TimeIsUp(Exception):
    pass


def train_for(training, seconds, on_start=lambda: None):
    """Trains for about `seconds` of CPU time, after one update that loads the kernels.

    Returns the steps and the seconds of that spell, whose beginning `on_start` hears of.
    """
    marks = []

    def pause():
        marks.append((training.steps, time.process_time()))
        if len(marks) == 2:
            on_start()
        elif len(marks) > 2 and marks[-1][1] - marks[1][1] >= seconds:
            raise _TimeIsUp

    with contextlib.suppress(_TimeIsUp):
        training.run(training.problem.steps, pause)
    return marks[-1][0] - marks[1][0], marks[-1][1] - marks[1][1]
