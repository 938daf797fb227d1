import numpy as np
import pytest

import currl
from currl.teachers.alp_gmm import absolute_progress

SQUARE = currl.TaskSpace(x=currl.Float(0, 10), y=currl.Int(0, 10))


def test_absolute_progress_is_against_the_nearest_earlier_result():
    earlier = np.array([[0.0, 1], [0.0, 2], [1.0, 5]])  # of two results on one task, the newer counts
    latest = np.array([[0.1, 0.5], [0.9, 9], [0.12, 0.75], [1.0, 4]])
    assert absolute_progress(earlier, latest).tolist() == [1.5, 4, 0.25, 1]
    assert absolute_progress(earlier[:0], latest[:2]).tolist() == [0, 8.5]


@pytest.mark.parametrize("direction", [1000, -0.001])
def test_alp_gmm_goes_where_scores_change(direction):
    teacher = currl.make_teacher("alp-gmm", SQUARE, seed=0, max_components=4)
    for period in range(4):
        tasks = teacher.ask(250)
        teacher.tell(tasks, direction * period * (tasks["x"] > 8))
    assert np.mean(teacher.ask(1000)["x"] > 7.5) > 0.6  # uniform: 0.25


def test_alp_gmm_is_uniform_without_progress():
    teacher = currl.make_teacher("alp-gmm", SQUARE, seed=0)
    teacher.tell(teacher.ask(250), np.ones(250))
    assert np.histogram(teacher.ask(2000)["x"], 4, (0, 10))[0] == pytest.approx([500] * 4, abs=70)


def reach(teacher):
    tasks = teacher.ask(500)
    return [[tasks[name].min(), tasks[name].max()] for name in "xy"]


def test_adr_moves_one_side_by_the_results_on_it():
    teacher = currl.make_teacher("adr", SQUARE, seed=0, start={"x": 5, "y": 5}, step=0.25, window_episodes=2)
    teacher.tell([{"x": 5, "y": 0}] * 2, [1, 1])
    assert reach(teacher) == [[2.5, 7.5], [5, 5]]
    teacher.tell([{"x": 7.5, "y": 0}] * 2 + [{"x": 2.5, "y": 0}] * 2, [1, 1, 0, 0])
    assert reach(teacher) == [[5, 10], [5, 5]]
    teacher.tell([{"x": 7.5, "y": 0}] * 2, [0, 0])  # of a side that has moved on
    assert reach(teacher) == [[5, 10], [5, 5]]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (300, -500)])
def test_adr_finds_a_start_and_grows_to_what_can_be_solved(scale, offset):
    teacher = currl.make_teacher("adr", SQUARE, seed=0)
    for _ in range(150):
        tasks = teacher.ask(16)
        teacher.tell(tasks, offset + scale * (tasks["x"] > 7))
    (low, high), y_range = reach(teacher)
    assert 6.4 < low < 7.6 and high == 10 and y_range == [0, 10]
