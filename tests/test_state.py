from collections import deque

import numpy as np
import pytest

import currl
from currl.state import Stateful
from currl.teachers.drill import same


class Walk(Stateful):
    state_fields = ("rng", "position")

    def __init__(self, seed):
        self.rng, self.position = np.random.default_rng(seed), np.zeros(2)

    def step(self):
        self.position += self.rng.normal(size=2)
        return self.position.tolist()


class Walker(Walk):
    state_fields = ("dog", "trail")

    def __init__(self, seed):
        super().__init__(seed)
        self.dog, self.trail = Walk(seed + 1), deque(maxlen=3)

    def step(self):
        self.trail.append(super().step() + self.dog.step())
        return list(self.trail)


def test_a_state_is_a_copy_that_covers_bases_and_parts_and_loads_twice():
    walker = Walker(0)
    for _ in range(5):
        walker.step()
    state = walker.state_dict()
    expected = [walker.step() for _ in range(5)]
    for seed in (7, 8):
        resumed = Walker(seed)
        resumed.load_state_dict(state)
        assert [resumed.step() for _ in range(5)] == expected


def test_the_state_of_another_class_is_refused():
    with pytest.raises(currl.CurrlError, match="not saved by a Walker"):
        Walker(0).load_state_dict(Walk(0).state_dict())


SPACE = currl.TaskSpace(size=currl.Int(1, 30))


def play(teacher, under_way, turns):
    """Eight episodes at a time, which end out of order."""
    sizes = []
    for turn in turns:
        under_way.append(teacher.ask(1))
        if len(under_way) > 8:
            task = under_way.pop(turn * turn % 7)
            teacher.tell(task, [turn % 13 > 0])
            sizes.append(task[0]["size"])
    return sizes


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("target", {}),
        ("staged", {"window_episodes": 30}),
        ("combined", {"window_episodes": 30, "promote_score": 0.8}),
        ("tscl-naive", {}),
        ("tscl-sampling", {}),
        ("exp3s", {}),
        ("learnability", {}),
    ],
)
def test_n_steps_a_save_a_load_and_n_more_equal_2n(name, options):
    unbroken, first, second = (
        currl.make_teacher(name, SPACE, seed, target={"size": (20, 30)}, **options) for seed in (0, 0, 1)
    )
    under_way = []
    sizes = play(first, under_way, range(150))
    second.load_state_dict(first.state_dict())
    assert sizes + play(second, under_way, range(150, 300)) == play(unbroken, [], range(300))
    assert same(second.state_dict(), unbroken.state_dict())


def test_a_table_of_another_shape_is_refused():
    state = currl.make_teacher("tscl-window", SPACE, window=3).state_dict()
    with pytest.raises(currl.CurrlError, match="Build the same teacher"):
        currl.make_teacher("tscl-window", SPACE, window=10).load_state_dict(state)
