import random

import numpy as np
import pytest

import currl
from currl.teachers import conformance
from currl.teachers.conformance import CHECKS, ConformanceError

SPACE = currl.TaskSpace(size=currl.Int(1, 9))


@pytest.mark.parametrize("name", currl.teacher_names())
def test_every_registered_teacher_conforms(name):
    currl.check_teacher(name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("staged", {"promote_steps": 100, "demote_score": 0.5, "window_episodes": 5}),
        ("combined", {"window_episodes": 4, "patience_episodes": 9}),
        ("tscl-window", {"choice": "boltzmann"}),
        ("tscl-online", {"temperature": 0.0004}),
        ("tscl-naive", {"choice": "epsilon-greedy"}),
        ("exp3s", {}),
    ],
)
def test_teachers_conform_with_a_target_and_other_options(name, options):
    currl.check_teacher(name, SPACE, target={"size": (7, 8)}, **options)


class Sound(currl.Teacher):
    """Replays the last task that failed, half of the time."""

    state_fields = ("failed",)

    def __init__(self, space, seed=None):
        super().__init__(space, seed=seed)
        self.failed = space.sample(1, self.rng).codes

    def propose(self, n):
        tasks = self.space.sample(n, self.rng)
        tasks.codes[self.rng.random(n) < 0.5] = self.failed
        return tasks

    def observe(self, tasks, scores, **signals):
        self.failed = tasks.codes[[scores.argmin()]]


class OutOfRange(Sound):
    def propose(self, n):
        return self.space.from_codes(self.rng.integers(1, 11, (n, 1)))


class Unrounded(Sound):
    def propose(self, n):
        return self.space.from_codes(self.rng.uniform(1, 9, (n, 1)))


class ReusesIds(Sound):
    def observe(self, tasks, scores):
        self.issued = 0


class UsesNumpyGlobal(Sound):
    def propose(self, n):
        return self.space.from_codes(np.random.randint(1, 10, (n, 1)))


class UsesRandomModule(Sound):
    def propose(self, n):
        return self.space.sample(n, random.getrandbits(32))


class IgnoresSeed(Sound):
    def __init__(self, space, seed=None):
        super().__init__(space)


class ExpectsItsOwnIds(Sound):
    def observe(self, tasks, scores):
        assert (tasks.ids >= 0).all()


class ExpectsOrder(Sound):
    def observe(self, tasks, scores):
        assert (np.diff(tasks.ids) >= 0).all()


class SwallowsNan(Sound):
    def tell(self, tasks, scores):
        super().tell(tasks, np.nan_to_num(scores))


class CountsBeforeChecking(Sound):
    def tell(self, tasks, scores):
        self.told += 1
        super().tell(tasks, scores)


class ChangesScores(Sound):
    def observe(self, tasks, scores):
        scores -= 0.5


class KeepsAView(Sound):
    def observe(self, tasks, scores):
        if len(tasks):
            self.failed = tasks.codes[:1]


class KeepsAnObject(Sound):
    state_fields = ("best",)
    best = None

    def observe(self, tasks, scores):
        self.best = tasks[[0]]


class ForgetsAField(Sound):
    offset = 0

    def propose(self, n):
        self.offset += 1
        return self.space.from_codes(np.full((n, 1), 1 + self.offset % 9))


class KeepsTasksInFlight(Sound):
    state_fields = ("waiting",)
    waiting = np.empty(0, np.int64)

    def propose(self, n):
        self.waiting = np.append(self.waiting, np.arange(self.issued, self.issued + n))
        return super().propose(n)

    def observe(self, tasks, scores):
        self.waiting = self.waiting[~np.isin(self.waiting, tasks.ids)]


BROKEN = {
    OutOfRange: "tasks in space",
    Unrounded: "tasks in space",
    ReusesIds: "ids",
    UsesNumpyGlobal: "global generators",
    UsesRandomModule: "global generators",
    IgnoresSeed: "seed",
    ExpectsItsOwnIds: "irregular feedback",
    ExpectsOrder: "irregular feedback",
    SwallowsNan: "bad feedback",
    CountsBeforeChecking: "bad feedback",
    ChangesScores: "arguments",
    KeepsAView: "arguments",
    KeepsAnObject: "plain state",
    ForgetsAField: "save and load",
    KeepsTasksInFlight: "bounded state",
}


@pytest.mark.parametrize(("teacher", "check"), BROKEN.items())
def test_a_broken_teacher_fails_its_check_and_is_told_the_fix(teacher, check):
    with pytest.raises(AssertionError) as failure:
        currl.check_teacher(teacher, SPACE)
    assert isinstance(failure.value, ConformanceError)
    assert failure.value.check == check
    assert check in str(failure.value) and CHECKS[check][1] in str(failure.value)


def test_every_check_has_a_teacher_that_fails_it():
    assert set(BROKEN.values()) == set(CHECKS)


def test_a_large_but_bounded_store_passes():
    class Bounded(KeepsTasksInFlight):
        def observe(self, tasks, scores):
            self.waiting = self.waiting[-50_000:]

    currl.check_teacher(Bounded, SPACE)


def test_a_factory_gets_the_options_and_its_declared_signals():
    seen = {}

    class Curious(Sound):
        needs = ("length", "return", "value_loss", "trajectory", "novelty")

        def observe(self, tasks, scores, **signals):
            seen.update(signals, steps=[len(each) - 1 for each in signals["trajectory"]])

    def factory(space, seed, colour):
        seen["colour"] = colour
        return Curious(space, seed)

    currl.check_teacher(factory, SPACE, colour="red")
    assert seen["colour"] == "red" and set(Curious.needs) < set(seen)
    assert seen["length"].tolist() == seen["steps"]


def test_spaces_that_a_teacher_refuses_are_skipped_but_not_all():
    served = []

    def factory(space, seed):
        teacher = currl.make_teacher("mix", space, seed)
        served.append(repr(space))
        return teacher

    class ServesNothing(Sound):
        cannot_serve = classmethod(lambda cls, space: "it is picky")

    currl.check_teacher(factory)
    assert set(served) == {repr(space) for space in conformance.standard_spaces()[:4]}
    with pytest.raises(currl.CurrlError, match="none of the standard spaces"):
        currl.check_teacher(ServesNothing)
    with pytest.raises(currl.CurrlError, match="it is picky"):
        currl.check_teacher(ServesNothing, SPACE)


def test_checking_leaves_the_global_generators_alone_and_refuses_an_instance():
    before = random.getstate(), np.random.get_state()[1].tolist()
    currl.check_teacher(Sound, SPACE)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    with pytest.raises(currl.CurrlError, match="a name, a class or a function"):
        currl.check_teacher(Sound(SPACE))
