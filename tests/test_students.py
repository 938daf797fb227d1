import numpy as np
import pytest

import currl
from currl.students import STUDENTS, episodes_to_learn, make_student


def test_a_level_waits_for_the_one_before():
    student = make_student("chain")
    student.skill[0] = 0.5
    student.play(student.space.tasks([{"level": 1}, {"level": 2}]))
    assert student.skill[:3] == pytest.approx([0.5, 0.02 * 0.5**4, 0], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "task", "score"),
    [
        ("mostly-impossible", {"x": 0, "y": 0.9}, 0),
        ("mostly-trivial", {"x": 0.5}, 1),
        ("chance", {"level": 0, "coin": True}, 0.5),
    ],
)
def test_some_tasks_teach_nothing(name, task, score):
    student = make_student(name, seed=0)
    assert student.play(student.space.tasks([task] * 1000)).mean() == pytest.approx(score, abs=0.05)
    assert not student.skill.any()


@pytest.mark.parametrize("name", ["chain", "hypercube"])
def test_an_untrained_task_is_scored_but_teaches_nothing(name):
    student = make_student(name, seed=0)
    easiest = student.best_tasks(1000)
    assert not student.play(easiest.marked(train=False)).any()
    student.play(easiest)
    assert student.play(easiest.marked(train=False)).mean() > 0.9


def test_the_hypercube_unlocks_higher_neighbours():
    student = make_student("hypercube")
    corner, diagonal, far = ({"x0": at, "x1": at} for at in (0.05, 0.15, 0.25))
    scores = student.play(student.space.tasks([corner] * 74 + [diagonal, corner, diagonal, far]))
    assert np.array_equal(scores[-4:], [0, 0.75, 0.01, 0])


@pytest.mark.parametrize("name", STUDENTS)
def test_auto_learns_where_uniform_has_not_yet(name):
    def taught(teacher, limit):
        student = make_student(name, seed=0)
        return episodes_to_learn(
            student, teacher and currl.make_teacher(teacher, student.space, seed=0), limit, 16
        )

    best, auto = taught(None, 20_000), taught("auto", 40_000)
    assert best < auto and taught("uniform", auto) is None
