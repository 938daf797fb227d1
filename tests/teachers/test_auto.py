"""Where `auto` samples, for learners whose scores stand still."""

import numpy as np
import pytest

import currl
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


def test_the_target_draws_more_tasks():
    space = currl.TaskSpace(size=currl.Int(1, 1000))
    tasks = taught(space, lambda tasks, rng: {"scores": rng.random(len(tasks)) < 0.5}, target={"size": 500})
    assert 0.04 < np.mean(tasks["size"] == 500) < 0.2


def test_an_outlier_does_not_set_the_range():
    assert score_range(np.r_[np.zeros(100), np.ones(99), 1e9]) == (0, 1)
    assert score_range(np.r_[np.zeros(199), 1]) == (0, 1)
