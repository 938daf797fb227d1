"""`check_teacher`: does a teacher keep the contract that wrappers, runs and checkpoints rely on?"""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from currl.errors import CurrlError
from currl.tasks import Array, Choice, Float, Index, Int, Tasks, TaskSpace
from currl.teacher import Teacher, UnsupportedSpace
from currl.teachers import TEACHERS, make_teacher
from currl.teachers.drill import Drill, leaves, same

Build = Callable[..., Drill]  # build(seed=0)
ROUNDS = 24
GROWTH_TASKS = 2**20  # a store of tasks in flight may be large, but must be full after this many


class ConformanceError(AssertionError):
    """A teacher broke the contract. `check` names the check that failed."""

    def __init__(self, check: str, message: str) -> None:
        super().__init__(f"The teacher failed the check {check!r} {message}")
        self.check = check


def check_teacher(
    teacher: str | Callable[..., Teacher], space: TaskSpace | None = None, **options: Any
) -> None:
    """Raise `ConformanceError`, an `AssertionError`, unless the teacher keeps the contract.

    `teacher` is a registered name, a class, or a function `(space, seed=..., **options)`. Without `space`,
    each of `standard_spaces()` that it can serve is tried.
    """
    if isinstance(teacher, str):
        factory: Callable[..., Teacher] = partial(make_teacher, teacher)
        cannot_serve = TEACHERS[teacher].cannot_serve
    elif callable(teacher):
        factory, cannot_serve = teacher, getattr(teacher, "cannot_serve", lambda space: None)
    else:
        raise CurrlError(
            f"check_teacher builds its own teachers: give it a name, a class or a function, not {teacher!r}."
        )
    spaces = [space] if space is not None else [each for each in standard_spaces() if not cannot_serve(each)]
    saved, served = (np.random.get_state(), random.getstate()), 0
    try:
        for each in spaces:
            build = partial(Drill, partial(factory, each, **options))
            try:
                build()
            except UnsupportedSpace:
                if space is not None:
                    raise
                continue
            served += 1
            for name in CHECKS:
                if name != "bounded state" or served == 1:  # the slowest, and the same on any space
                    _run(name, build, each)
    finally:
        np.random.set_state(saved[0])
        random.setstate(saved[1])
    if not served:
        raise CurrlError("This teacher serves none of the standard spaces. Give check_teacher one it serves.")


def standard_spaces() -> list[TaskSpace]:
    items = np.arange(60)
    return [
        TaskSpace(size=Int(-3, 12)),
        TaskSpace(gravity=Float(5, 20), friction=Float(0.01, 1, log=True)),
        TaskSpace(level=Choice([None, "maze", (1, 2), {"walls": 3}, np.eye(2), len])),
        TaskSpace(size=Int(5, 9), dark=Choice([False, True]), noise=Float(0, 1)),
        TaskSpace(
            level=Array((2, 3), 0, 4, np.int8, mutate=lambda values, rng: rng.permuted(values, axis=2))
        ),
        TaskSpace(example=Index(60, features=np.c_[items % 7, items // 7], groups=items % 4)),
    ]


def _run(name: str, build: Build, space: TaskSpace) -> None:
    check, fix = CHECKS[name]
    try:
        fault = check(build)
    except Exception as error:
        raise ConformanceError(name, f"on {space}: it raised {error!r}. {fix}") from error
    if fault:
        raise ConformanceError(name, f"on {space}: {fault}. {fix}")


def _tasks_in_space(build: Build) -> str | None:
    drill = build()
    tasks = Tasks.concatenate(drill.play(ROUNDS))
    if not np.isfinite(tasks.table).all():
        return "a task holds NaN or infinity"
    try:
        rebuilt = drill.teacher.space.tasks(tasks)
    except (CurrlError, IndexError) as error:
        return f"a task lies outside the space ({error})"
    for name, dimension in tasks.space.dimensions.items():
        codes, expected = (each.codes[:, tasks.space.columns[name]] for each in (tasks, rebuilt))
        if isinstance(dimension, Choice):  # equal values may stand at several positions
            expected = np.abs(np.floor(codes))
        if not np.allclose(codes, expected, rtol=1e-3 if isinstance(dimension, Array) else 0):
            return f"a code of {name!r} stands for no value of {dimension!r}"
    return None


def _ids(build: Build) -> str | None:
    drill = build()
    ids = Tasks.concatenate(drill.play(ROUNDS // 3)).ids
    if ids.min() < 0 or len(np.unique(ids)) < len(ids):
        return "two handings-out share an id, or one has none"
    return "ask(0) gave tasks" if len(drill.teacher.ask(0)) else None


def _global_generators(build: Build) -> str | None:
    before = np.random.get_state(), random.getstate(), np.geterr()
    build().play(ROUNDS // 3)
    after = np.random.get_state(), random.getstate(), np.geterr()
    return None if same(before, after) else "it changed the global state of NumPy or of `random`"


def _seed(build: Build) -> str | None:
    runs = []
    for global_seed in (1, 2):
        np.random.seed(global_seed)
        random.seed(global_seed)
        runs.append(build().play(ROUNDS // 2))
    return None if same(*runs) else "one seed and the same calls gave two task sequences"


def _irregular_feedback(build: Build) -> str | None:
    drill = build()
    space = drill.teacher.space
    drill.tell(space.sample(9, drill.rng))  # never handed out, and before any ask
    batches = [drill.ask(n) for n in (5, 1, 64, 17, 3)]
    drill.tell(batches[3][::-1])
    drill.tell(batches[2][drill.rng.permutation(64)[:20]])
    drill.tell(batches[0][:0])
    drill.play(6)
    drill.tell(Tasks.concatenate([batches[1], space.sample(2, drill.rng)[[0, 1, 0]], batches[0]]))
    return None if np.isfinite(drill.ask(32).table).all() else "its next tasks hold NaN or infinity"


def _bad_feedback(build: Build) -> str | None:
    drill, undisturbed = build(), build()
    for each in (drill, undisturbed):
        each.play(4)
    tasks, _ = drill.ask(3), undisturbed.ask(3)
    signals, _ = drill.signals(3), undisturbed.signals(3)
    cases: dict[str, tuple[list[float], dict[str, Any]]] = {
        "a NaN score": ([1, np.nan, 0], signals),
        "an infinite score": ([1, 0, np.inf], signals),
        "too few scores": ([1, 0], signals),
    }
    if drill.teacher.needs:
        cases["feedback without its signals"] = ([1, 0, 1], {})
    for case, (scores, given) in cases.items():
        try:
            drill.teacher.tell(tasks, scores, **given)
        except CurrlError:
            continue
        return f"it accepted {case}"
    unchanged = same(drill.teacher.state_dict(), undisturbed.teacher.state_dict())
    return None if unchanged and same(drill.play(4), undisturbed.play(4)) else "refused feedback changed it"


def _arguments(build: Build) -> str | None:
    tidy, careless = build(), build(scribble=True)
    runs = tidy.play(ROUNDS), careless.play(ROUNDS)
    if tidy.modified:
        return f"tell changed the caller's {tidy.modified}"
    if not same(*runs) or not same(tidy.teacher.state_dict(), careless.teacher.state_dict()):
        return "it changed when the caller reused its arrays"
    return None


def _plain_state(build: Build) -> str | None:
    drill = build()
    drill.play(ROUNDS // 2)
    for path, value in leaves(drill.teacher.state_dict()):
        array = isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject
        tensor = type(value).__module__.startswith("torch") and hasattr(value, "shape")
        if not (array or tensor or value is None or type(value) in (bool, int, float, str)):
            return f"state{path} is a {type(value).__name__}"
    return None


def _save_and_load(build: Build) -> str | None:
    unbroken, resumed = build(), build()
    unbroken.play(ROUNDS)
    in_flight, state = unbroken.ask(5), unbroken.teacher.state_dict()
    resumed.rng.bit_generator.state = unbroken.rng.bit_generator.state
    runs = []
    for drill in (unbroken, resumed):
        if drill is resumed:  # only now: `state` must not have followed the teacher that saved it
            drill.teacher.load_state_dict(state)
        drill.tell(in_flight)
        runs.append((drill.play(ROUNDS), drill.teacher.state_dict(), drill.teacher.metrics()))
    return None if same(*runs) else "a teacher that loaded a saved state went on differently"


def _bounded_state(build: Build) -> str | None:
    # Growth is a fault only if it never stops, so a teacher that grows gets ever longer to level off.
    drill, sizes = build(), [0]
    batch = 256
    while drill.teacher.issued < GROWTH_TASKS // drill.teacher.space.width or len(sizes) < 4:
        peak = 0
        for _ in range(4):
            drill.tell(drill.ask(batch)[::2])  # the other half never comes back
            peak = max(peak, drill.state_size())
        if len(sizes) > 1 and peak <= max(sizes) + batch // 2:
            return None
        sizes.append(peak)
        batch *= 2
    return f"its state grew from {sizes[1]:,} to {sizes[-1]:,} values in {drill.teacher.issued:,} tasks"


CHECKS: dict[str, tuple[Callable[[Build], str | None], str]] = {
    "tasks in space": (
        _tasks_in_space,
        "Round and clip codes before space.from_codes, which checks nothing.",
    ),
    "ids": (_ids, "Implement propose, and leave ask and `issued` to the base class."),
    "global generators": (_global_generators, "Draw only from self.rng."),
    "seed": (_seed, "Pass seed on to Teacher.__init__, and seed every other generator from self.rng."),
    "irregular feedback": (
        _irregular_feedback,
        "Feedback may be late, partial, out of order or absent, or have the id -1: match it by task or id.",
    ),
    "bad feedback": (_bad_feedback, "Implement observe, and leave tell and its checks to the base class."),
    "arguments": (_arguments, "The arguments belong to the caller: copy what you keep or change."),
    "plain state": (_plain_state, "Keep arrays, tensors and plain values, such as tasks.table for a Tasks."),
    "save and load": (_save_and_load, "Name every attribute that changes in state_fields."),
    "bounded state": (_bounded_state, "Keep histories and tasks in flight in a ring or a deque with maxlen."),
}
