from collections import Counter

import numpy as np
import pytest

import currl

SPACE = currl.TaskSpace(length=currl.Int(1, 6), nesting=currl.Int(1, 4))
TARGET = {"length": 3, "nesting": 2}
UP_TO_TARGET = [(1, 1), (2, 1), (3, 1), (1, 2), (2, 2), (3, 2)]


def shares(teacher):
    counts = Counter(tuple(task.values()) for task in teacher.ask(6000))
    return {task: count / 6000 for task, count in counts.items()}


def test_naive_raises_length_then_resets_it_and_raises_nesting_at_95_percent():
    teacher, visited = currl.make_teacher("naive", SPACE, 0, target=TARGET), []
    for _ in range(7):
        teacher.tell(teacher.ask(100), np.arange(100) < 94)
        tasks = teacher.ask(100)
        visited += {tuple(task.values()) for task in tasks}
        teacher.tell(tasks, np.arange(100) < 95)
    assert visited == [*UP_TO_TARGET, (3, 2)]


def test_naive_also_promotes_on_a_stall_if_asked():
    teacher = currl.make_teacher("naive", SPACE, 0, window_episodes=10, patience_episodes=20)
    stages = []
    for score in (0.2, 0.3, 0.3, 0.25):
        teacher.tell(teacher.ask(10), np.full(10, score))
        stages.append(teacher.stage)
    assert stages == [0, 0, 0, 1]


def test_mix_is_uniform_up_to_the_target():
    expected = dict.fromkeys(UP_TO_TARGET, 1 / 6)
    assert shares(currl.make_teacher("mix", SPACE, 0, target=TARGET)) == pytest.approx(expected, abs=0.02)


def test_combined_is_a_fifth_mix_and_those_tasks_do_not_hold_it_back():
    teacher = currl.make_teacher("combined", SPACE, 0, target=TARGET)
    expected = {**dict.fromkeys(UP_TO_TARGET, 0.2 / 6), (1, 1): 0.8 + 0.2 / 6}
    assert shares(teacher) == pytest.approx(expected, abs=0.01)
    tasks = teacher.ask(200)
    teacher.tell(tasks, (tasks["length"] == 1) & (tasks["nesting"] == 1))
    assert teacher.stage == 1


@pytest.mark.parametrize(
    ("dimension", "options", "bands"),
    [
        (currl.Float(0, 3), {"levels": 3}, [(0, 1), (1, 2), (2, 3)]),
        (currl.Float(1, 100, log=True), {"levels": 2, "descending": ["x"]}, [(10, 100), (1, 10)]),
        (currl.Float(0, 3), {"target": {"x": 0}}, [(0, 0)]),
        (currl.Float(0, 3), {"levels": 2, "target": {"x": 2}}, [(0, 1), (1, 2), (2, 2)]),
        (currl.Int(1, 200), {}, [(low, low + 19) for low in range(1, 200, 20)]),
        (currl.Choice([8, 2, 5]), {"target": {"x": 2}}, [(8, 8), (2, 2)]),
    ],
)
def test_any_ordered_dimension_is_climbed(dimension, options, bands):
    teacher = currl.make_teacher("naive", currl.TaskSpace(x=dimension), 0, **options)
    assert teacher.n_stages == len(bands)
    for teacher.stage, band in enumerate(bands):
        drawn = teacher.ask(1000)["x"]
        assert (drawn.min(), drawn.max()) == pytest.approx(band, rel=0.02, abs=0.02)
