"""The share of real training that each teacher takes, with each problem's own learner and settings."""

import contextlib
import time

from numba.core import event

from benchmarks.speed.clock import forked, in_turns
from benchmarks.speed.problems import distinct_problems, train_for, untrained
from benchmarks.speed.report import MAX_TEACHER_SHARE, require
from benchmarks.speed.teachers import warm_up
from currl.errors import CurrlError
from currl.experiments.problems import PROBLEMS
from currl.teachers import TEACHERS

SECONDS = 0.5
#: These play rollouts or train a generator, so the rule leaves them out.
EXEMPT = {"goal-gan", "reverse", "robust-plr", "accel", "sfl", "self-play", "paired"}


def teacher_share(problem, teacher, seconds):
    """The share of the time inside `ask` and `tell`, and the steps a second. None if they do not fit."""
    inside, (reading,) = 0.0, in_turns([time.process_time], 0.0003)

    def timed(method):
        def call(*arguments, **keywords):
            nonlocal inside
            start = time.process_time()
            result = method(*arguments, **keywords)
            inside += time.process_time() - start - reading
            return result

        return call

    def restart():
        nonlocal inside
        inside = 0.0
        loading.buffer.clear()

    with contextlib.ExitStack() as stack:
        try:
            training = stack.enter_context(untrained(problem, teacher))
        except CurrlError:
            return None
        training.teacher.ask, training.teacher.tell = (
            timed(training.teacher.ask),
            timed(training.teacher.tell),
        )
        loading = stack.enter_context(event.install_recorder("numba:compiler_lock"))
        steps, spent = train_for(training, seconds, restart)
    if loading.buffer:  # a kernel was first needed in mid-spell
        return teacher_share(problem, teacher, seconds)
    return inside / spent, steps / spent


def measure(report):
    teachers, seconds = report.chosen(TEACHERS.names()), SECONDS * report.effort
    problems = report.chosen(PROBLEMS.names())
    columns = [name for name in problems if name in report.only or name in distinct_problems()]
    own = [name for name in problems if PROBLEMS[name].teacher in teachers]
    measured = set()

    def cell(problem, teacher, share):
        measured.add(teacher)
        if teacher in EXEMPT:
            return f"({share:.0%})"
        return report.limited(f"`{teacher}` on `{problem}`", share, MAX_TEACHER_SHARE, "{:.1%}")

    for teacher in teachers:
        warm_up(teacher)
    report.table("The teacher's share of training", "Teacher", *(f"`{name}`" for name in columns))
    for teacher in teachers:
        shares = {problem: teacher_share(problem, teacher, seconds) for problem in columns}
        report.row(f"`{teacher}`", *(each and cell(name, teacher, each[0]) for name, each in shares.items()))

    report.table("Each problem with its own teacher", "Problem", "Teacher", "Share", "Steps/s", "Peak MB")
    for problem in own:
        teacher = PROBLEMS[problem].teacher
        (share, speed), megabytes = forked(teacher_share, problem, teacher, 2 * seconds)
        report.row(f"`{problem}`", f"`{teacher}`", cell(problem, teacher, share), speed, megabytes)
    if not report.only:
        require("teacher", teachers, measured)
