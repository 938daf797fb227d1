"""Where `auto` samples, for learners whose scores stand still."""

import numpy as np
import pytest

import currl
from currl.students import episodes_to_learn, make_student
from currl.teachers.auto import score_range

LINE = currl.TaskSpace(x=currl.Float(0, 1))


def taught(space, respond, rounds=60, **options):
    """The tasks it hands out after hearing `respond(tasks, rng)`, a dict of `tell`'s arguments."""
    teacher, rng = currl.make_teacher("auto", space, seed=0, **options), np.random.default_rng(0)
    for _ in range(rounds):
        tasks = teacher.ask(64)
        teacher.tell(tasks, **respond(tasks, rng))
    return teacher.ask(2000)


def falling(x, middle=0.7):
    return 1 / (1 + np.exp(40 * (x - middle)))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e6, -5e6), (1e-6, 3)])
def test_it_finds_the_frontier_from_returns_of_any_scale(scale, offset):
    x = taught(LINE, lambda tasks, rng: {"scores": offset + scale * falling(tasks["x"])})["x"]
    assert np.mean(abs(x - 0.7) < 0.12) > 0.75  # uniform: 0.24


def test_it_finds_the_frontier_from_flags_on_a_mixed_space():
    space = currl.TaskSpace(
        level=currl.Int(0, 99), kind=currl.Choice(["easy", "fair", "hopeless"]), noise=currl.Float(0, 1)
    )

    def respond(tasks, rng):
        chance = np.select(
            [tasks["kind"] == "easy", tasks["kind"] == "fair"], [1, falling(tasks["level"] / 99, 0.3)]
        )
        return {"scores": rng.random(len(tasks)) < chance}

    tasks = taught(space, respond)
    assert np.mean((tasks["kind"] == "fair") & (abs(tasks["level"] - 30) < 15)) > 0.6  # uniform: 0.1


def test_it_samples_uniformly_while_all_scores_are_equal():
    x = taught(LINE, lambda tasks, rng: {"scores": np.zeros(len(tasks))})["x"]
    assert np.histogram(x, 4, (0, 1))[0] == pytest.approx([500] * 4, abs=70)


def test_among_equally_hard_tasks_it_prefers_the_quick_ones():
    def respond(tasks, rng):
        return {"scores": rng.random(len(tasks)) < 0.4, "length": 10 + 200 * tasks["x"]}

    assert np.median(taught(LINE, respond)["x"]) < 0.15
    assert np.median(taught(LINE, respond, brevity=0)["x"]) > 0.3


def test_failing_at_once_does_not_count_as_quick():
    def survive(tasks, rng):
        steps = 5 + 495 * falling(tasks["x"], 0.4)
        return {"scores": steps, "length": steps}

    assert np.mean(taught(LINE, survive)["x"] > 0.6) < 0.2  # uniform: 0.4


def test_it_moves_to_the_target_once_that_can_be_learnt():
    def share_of_target(middle):
        def respond(tasks, rng):
            return {"scores": rng.random(len(tasks)) < falling(tasks["x"], middle)}

        return np.mean(taught(LINE, respond, target={"x": (0.9, 0.95)})["x"] > 0.9)

    assert share_of_target(middle=0.3) < 0.1
    assert share_of_target(middle=0.92) > 0.8


def test_it_leaves_coin_flips_for_tasks_that_improve():
    def share_of_coins(**options):
        student = make_student("chance", seed=1)
        teacher = currl.make_teacher("auto", student.space, seed=0, **options)
        assert episodes_to_learn(student, teacher, 2000) is None
        coins = []
        for _ in range(200):
            tasks = teacher.ask(8)
            teacher.tell(tasks, student.play(tasks))
            coins.append(tasks["coin"])
        return np.mean(coins)

    assert share_of_coins() < 0.6 and share_of_coins(progress=0) > 0.75


def test_it_returns_to_a_forgotten_task():
    space = currl.TaskSpace(kind=currl.Choice(["a", "b", "c", "d"]))
    teacher, rng = currl.make_teacher("auto", space, seed=0), np.random.default_rng(0)

    def share_of_a(chance_of_a):
        for _ in range(300):
            tasks = teacher.ask(8)
            chance = np.select([tasks["kind"] == "a", tasks["kind"] == "b"], [chance_of_a, 0.5], 1)
            teacher.tell(tasks, rng.random(8) < chance)
        return np.mean(teacher.ask(1000)["kind"] == "a")

    assert share_of_a(1.0) < 0.05
    assert share_of_a(0.3) > 0.3  # it shares the rest with "b"


def test_a_state_of_format_1_keeps_its_model():
    teacher = currl.make_teacher("auto", LINE, seed=0)
    for _ in range(60):
        teacher.tell(tasks := teacher.ask(64), falling(tasks["x"]))
    added = ("averages", "tells", "unfitted_tells")
    fresh = currl.make_teacher("auto", LINE, seed=1)
    fresh.load_state_dict({name: part for name, part in teacher.state_dict().items() if name not in added})
    assert np.mean(abs(fresh.ask(2000)["x"] - 0.7) < 0.12) > 0.75


def test_an_outlier_does_not_set_the_range():
    assert score_range(np.r_[np.zeros(100), np.ones(99), 1e9]) == (0, 1)
    assert score_range(np.r_[np.zeros(199), 1]) == (0, 1)
