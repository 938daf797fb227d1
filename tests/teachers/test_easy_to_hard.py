import numpy as np
import pytest

import currl
from currl import CurrlError

SIZE = 100
DIFFICULTY = np.random.default_rng(0).permutation(SIZE)


def make(groups=None, seed=0, **options):
    space = currl.TaskSpace(example=currl.Index(SIZE, groups=groups))
    return currl.make_teacher("easy-to-hard", space, seed, **{"difficulty": DIFFICULTY, **options})


@pytest.mark.parametrize(
    ("options", "admitted"),  # at 0, 0.5, 1, 2, 3 and 9 epochs
    [
        ({"start": 0.07, "growth": 2}, [7, 7, 14, 28, 56, 100]),
        ({"start": 0.1, "growth": 2, "stage_epochs": [0.5, 2]}, [10, 20, 20, 20, 40, 100]),
        ({"start": 0.1, "pacing": "step", "stage_epochs": 2}, [10, 10, 10, 100, 100, 100]),
        ({"start": 0.2, "pacing": "linear", "stage_epochs": 2}, [20, 40, 60, 100, 100, 100]),
        ({"start": 0.6, "pacing": "root", "stage_epochs": 2}, [60, 73, 83, 100, 100, 100]),
        ({"pacing": lambda epochs: epochs / 4}, [1, 13, 25, 50, 75, 100]),
        ({"start": 1}, [100] * 6),
        ({"arm": "none"}, [100] * 6),
    ],
)
def test_pacing_by_hand(options, admitted):
    assert make(**options).admitted(np.array([0, 50, 100, 200, 300, 900])).tolist() == admitted


def test_the_arms_differ_only_in_which_examples_come_first():
    def first_stage(arm, seed=0):
        teacher = make(seed=seed, arm=arm, start=0.1, stage_epochs=30)
        return set(DIFFICULTY[teacher.ask(3000)["example"]])

    assert first_stage("curriculum") == set(range(10))
    assert first_stage("anti") == set(range(90, 100))
    assert first_stage("none") == set(range(100))
    assert len(first_stage("control")) == 10
    assert first_stage("control") != first_stage("control", seed=1)


def test_the_size_of_a_request_does_not_change_the_tasks():
    teacher = make()
    singly = [teacher.ask(1)[0]["example"] for _ in range(600)]
    assert singly == make().ask(600)["example"].tolist()


@pytest.mark.parametrize("arm", ["curriculum", "control", "anti"])
def test_every_prefix_keeps_the_classes_in_proportion(arm):
    groups = np.digitize(DIFFICULTY, [60, 90])  # the easiest 60 examples share a class
    teacher = make(groups, arm=arm, start=0.01)
    counts = np.cumsum(groups[teacher.order, None] == np.arange(3), axis=0)
    assert np.abs(counts - np.outer(np.arange(1, SIZE + 1), [0.6, 0.3, 0.1])).max() < 1.5
    assert set(groups[teacher.ask(90)["example"]]) == {0, 1, 2}


def test_balance_keeps_each_class_in_order_and_can_be_turned_off():
    groups = np.digitize(DIFFICULTY, [50])
    assert DIFFICULTY[make(groups).order[:4]].tolist() == [0, 50, 1, 51]
    assert DIFFICULTY[make(groups, balance=False).order[:4]].tolist() == [0, 1, 2, 3]


def test_ties_do_not_follow_the_order_of_the_data():
    assert make(difficulty=np.zeros(SIZE)).order[:20].max() > 50


def test_without_difficulty_the_order_is_the_given_one_and_the_status_says_so():
    teacher = make(difficulty=None)
    assert set(teacher.ask(100)["example"]) == {0, 1, 2, 3}
    assert "by position" in teacher.status()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"difficulty": [1, 2]}, "each of the 100 examples"),
        ({"difficulty": np.where(np.arange(SIZE) == 7, np.nan, 1)}, "example 7 is NaN"),
        ({"difficulty": ["easy"] * SIZE}, "must be numbers"),
        ({"arm": "antti"}, "Did you mean 'anti'"),
        ({"pacing": "steps"}, "Did you mean 'step'"),
        ({"pacing": "step", "stage_epochs": [1, 2]}, "one number"),
        ({"pacing": lambda epochs: float("nan")}, "finite number"),
        ({"growth": 1}, "growth must be"),
        ({"start": 0}, "start must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(CurrlError, match=message):
        make(**options).ask(1)
