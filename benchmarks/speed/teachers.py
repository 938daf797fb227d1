"""What one `ask` and its `tell` cost."""

import functools
import itertools

import numpy as np

import currl
from benchmarks.speed.clock import forked, in_turns, syllabus
from benchmarks.speed.report import require
from currl.teachers import TEACHERS
from currl.teachers.bandit import Bandit
from currl.teachers.drill import Drill
from currl.teachers.exemplars import ExemplarTeacher
from currl.teachers.pool import PoolTeacher

SIZES = (10, 10_000, 100_000, 1_000_000)  # tasks in the space
BATCHES = (1, 256)
POOLS, PICKS, COLUMNS = (1_000, 10_000, 100_000), 64, 20
TURNS, TURN_SECONDS = 4, 0.012


def numbers(size):
    return currl.TaskSpace(task=currl.Int(0, size - 1))


def examples(size):
    return currl.TaskSpace(example=currl.Index(size, groups=np.arange(size) % 10))


def levels(size):
    def mutate(values, rng):
        return np.clip(values + rng.integers(-1, 2, values.shape), 0, size - 1)

    return currl.TaskSpace(level=currl.Array(1, 0, size - 1, np.int32, mutate=mutate))


def space_for(name):
    """The first kind of space that the teacher serves."""
    serving = [kind for kind in (numbers, examples, levels) if not TEACHERS[name].cannot_serve(kind(10))]
    require("teacher", [name], [name] if serving else [])
    return serving[0]


def coin_flips(batch):
    return itertools.cycle(np.random.default_rng(0).integers(2, size=(1021, batch)).astype(float))


def in_full_use(name, size):
    """A teacher that has heard a score of every task, twice over."""
    drill = Drill(functools.partial(currl.make_teacher, name, space_for(name)(size)))
    pool = drill.teacher.space.sample(size, 0)
    pool.codes[:, -1] = np.arange(size)  # some teachers put dimensions of their own in front
    for _ in range(2):
        drill.teacher.tell(pool, drill.rng.integers(2, size=size), **drill.signals(size))
    return drill


def ask_and_tell(drill, batch, calls):
    teacher, scores = drill.teacher, coin_flips(batch)
    signals = itertools.cycle([drill.signals(batch) for _ in range(61)])

    def work():
        for _ in range(calls):
            teacher.tell(teacher.ask(batch), next(scores), **next(signals))

    return work


def warm_up(name):
    """Loads the teacher's kernels, those of its first fit too."""
    drill = Drill(functools.partial(currl.make_teacher, name, space_for(name)(100)))
    for _ in range(4):
        drill.tell(drill.ask(256))


def costs(name, seconds):
    """Microseconds a task, for each batch size and then each number of tasks."""
    drills = [in_full_use(name, size) for size in SIZES]
    rows = []
    for batch in BATCHES:
        # Teachers with a table visit all of it once a pass, so their turns in batches add up to a pass.
        whole_pass = batch > 1 and issubclass(TEACHERS[name], Bandit | PoolTeacher)
        calls = [-(-size // (batch * TURNS)) if whole_pass else 1 for size in SIZES]
        works = [ask_and_tell(drill, batch, count) for drill, count in zip(drills, calls, strict=True)]
        rows.append((1e6 / batch * np.divide(in_turns(works, seconds, TURNS), calls)).tolist())
    return rows


def clusters(rows):
    """Five classes of four Gaussian clusters each, which overlap a little."""
    rng = np.random.default_rng(0)
    centres, cluster = 0.9 * rng.standard_normal((20, COLUMNS)), rng.integers(20, size=rows)
    return centres[cluster] + rng.standard_normal((rows, COLUMNS)), cluster % 5


def whole_selection(rows):
    from sklearn.linear_model import LogisticRegression

    from currl.supervised import select_exemplars

    x, y = clusters(rows)
    return lambda: select_exemplars(LogisticRegression(), x, y, budget=PICKS, tolerance=0)


def whole_selection_costs():
    return [1e3 * each for each in in_turns([whole_selection(rows) for rows in POOLS], 0, turns=1)]


def selection_round(name, size):
    rng = np.random.default_rng(0)
    space = currl.TaskSpace(example=currl.Index(size, clusters(size)[0]))
    pool, scores = space.from_codes(np.arange(size)[:, None]), -rng.random(size)
    if name is None:
        return lambda: np.argpartition(scores, PICKS)
    teacher = currl.make_teacher(name, space, seed=0)

    def one_round():
        teacher.tell(pool, scores)
        teacher.ask(PICKS)
        teacher.used[:] = False  # or a small pool would run out

    return one_round


def round_costs(name, seconds):
    return [1e3 * each for each in in_turns([selection_round(name, size) for size in POOLS], seconds)]


def measure(report):
    names, seconds = report.chosen(TEACHERS.names()), TURN_SECONDS * report.effort
    selectors = [name for name in names if issubclass(TEACHERS[name], ExemplarTeacher)]
    for name in names:
        warm_up(name)

    heads = [f"{batch} of {size:,}" if size else "Growth" for batch in BATCHES for size in (*SIZES, 0)]
    report.table("One ask and its tell, in µs a task", "Teacher", *heads, "Peak MB")
    for name in names:
        if name not in selectors:
            rows, megabytes = forked(costs, name, seconds)
            cells = [
                [*row, report.growth(f"`{name}` in batches of {batch}", row[1:])]
                for batch, row in zip(BATCHES, rows, strict=True)
            ]
            report.row(f"`{name}`", *itertools.chain(*cells), megabytes)
    if rows := syllabus(report, "teacher_costs", SIZES, BATCHES, seconds):
        cells = [[*row, f"{row[-1] / row[1]:.0f}×"] for row in rows]
        report.row("Syllabus 0.7", *itertools.chain(*cells), None)

    heads = [f"{size:,} examples" for size in POOLS]
    report.table(f"Picking {PICKS} exemplars, in ms", "Teacher", *heads, "Growth", "Peak MB")
    for name in selectors:
        row, megabytes = forked(round_costs, name, seconds)
        report.row(f"`{name}`", *row, report.growth(f"`{name}`", np.divide(row, POOLS)), megabytes)
    report.row("NumPy's `argpartition` alone", *round_costs(None, seconds), None, None)
    if not report.only:
        whole_selection(100)()  # imports scikit-learn
        row, megabytes = forked(whole_selection_costs)
        name = "`select_exemplars`, 4 a round, with logistic regression"
        report.row(name, *row, report.growth(name, np.divide(row, POOLS)), megabytes)
