"""The formulas of the teachers that keep a table, by hand."""

import math

import numpy as np
import pytest

import currl
from currl.teachers.exp3s import scaled_reward
from currl.teachers.weighted import WeightedSampler

SPACE = currl.TaskSpace(arm=currl.Int(0, 2))
POOL = SPACE.tasks({"arm": arm} for arm in range(3))


def taught(name, evaluations, **options):
    """A teacher that has heard each row as the scores of the three arms."""
    teacher = currl.make_teacher(name, SPACE, seed=0, **options)
    for scores in evaluations:
        teacher.tell(POOL, scores)
    return teacher


def shares(teacher, n=8000, asks=1):
    arms = np.concatenate([teacher.ask(n // asks)["arm"] for _ in range(asks)])
    return pytest.approx(np.bincount(arms, minlength=3) / n, abs=0.02)


def test_online_smooths_the_change_and_takes_the_absolute_value_afterwards():
    evaluations = [[0, 5, 1], [1, 4, 2], [3, 2, 1]]  # changes: +1 +2, −1 −2, +1 −1
    assert taught("tscl-online", evaluations).progress == pytest.approx([0.29, 0.29, 0.01])
    assert taught("tscl-online", evaluations, absolute=False).progress == pytest.approx([0.29, -0.29, -0.01])


def test_only_the_played_task_is_updated_and_one_tell_is_one_measurement():
    teacher = taught("tscl-online", [[0, 0, 0]], smoothing=1)
    teacher.tell(POOL[[1, 1, 1, 1]], [1, 0, 0, 0])
    assert teacher.progress.tolist() == [0, 0.25, 0]


def test_naive_smooths_the_slope_of_each_run_of_scores():
    first, second = [[0, 9, 1], [1, 8, 1], [4, 7, 1]], [[4, 0, 0], [4, 0, 1], [6, 0, 0]]
    options = {"window": 3, "smoothing": 0.1, "absolute": False}
    assert taught("tscl-naive", first, **options).progress == pytest.approx([0.2, -0.1, 0])
    assert taught("tscl-naive", first + second, **options).progress == pytest.approx([0.28, 0, 0])


def test_naive_holds_its_choice_for_a_window():
    teacher = taught("tscl-naive", [], window=4)
    runs = np.array([teacher.ask(1)["arm"] for _ in range(80)]).reshape(20, 4)
    assert (runs == runs[:, :1]).all() and set(runs[:, 0]) == {0, 1, 2}


def test_window_is_the_least_squares_slope_of_the_last_scores():
    evaluations = np.random.default_rng(0).random((9, 3))
    teacher = taught("tscl-window", evaluations, window=4, absolute=False)
    assert teacher.progress == pytest.approx(np.polyfit(range(4), evaluations[-4:], 1)[0])


def test_window_regresses_on_global_time():
    teacher = taught("tscl-window", [])
    for arm, score in [(0, 0), (0, 1), (1, 0), (1, 0), (0, 1)]:
        teacher.tell(POOL[[arm]], [score])
    # At times 0, 1 and 4 the slope is 5/26, and the mean gap is 2.
    assert teacher.progress == pytest.approx([5 / 13, 0, 0])


def test_sampling_takes_the_largest_of_one_draw_from_each_task():
    # Changes: {4, 0}, {−3, 1} and {2, 2}; the first change has left the window.
    evaluations = [[0, 0, 99], [0, 5, 0], [4, 2, 2], [4, 3, 4]]
    teacher = taught("tscl-sampling", evaluations, window=2, epsilon=0)
    assert shares(teacher, asks=1000) == [0.5, 0.25, 0.25]
    teacher = taught("tscl-sampling", evaluations, window=2, epsilon=0, absolute=False)
    assert shares(teacher, asks=1000) == [0.5, 0, 0.5]


def test_epsilon_greedy_shares_ties():
    assert shares(taught("tscl-online", [[0, 0, 0], [1, 0, 0]], epsilon=0.3)) == [0.8, 0.1, 0.1]
    assert shares(taught("tscl-online", [[0, 0, 0], [1, 0, -1]], epsilon=0.3)) == [0.45, 0.1, 0.45]


def test_boltzmann_is_the_softmax_of_progress_at_any_scale():
    evaluations, options = np.log([[1, 1, 1], [1, 2, 5]]), {"smoothing": 1, "epsilon": 0}
    assert shares(taught("tscl-online", evaluations, temperature=1, **options)) == [1 / 8, 2 / 8, 5 / 8]
    assert shares(taught("tscl-online", evaluations * 1e6, temperature=4e-4, **options)) == [0, 0, 1]
    weights = np.exp([0, 3, 4])  # the default temperature is a quarter of the largest progress
    for scale in (1e-6, 1e6):
        teacher = taught(
            "tscl-online", np.array([[0, 0, 0], [0, 3, 4]]) * scale, choice="boltzmann", **options
        )
        assert shares(teacher) == weights / weights.sum()


def test_exp3s_clips_rewards_to_the_percentiles():
    assert [scaled_reward(reward, 2.0, 6.0) for reward in (0.0, 3.0, 4.0, 9.0)] == [-1, -0.5, 0, 1]
    assert [scaled_reward(reward, 2.0, 2.0) for reward in (1.0, 2.0, 3.0)] == [-1, 0, 1]


def test_exp3s_divides_by_the_chance_at_hand_out_and_shares_the_weight():
    teacher = taught("exp3s", [[0, 0, 0], [0, 1, 4]], learning_rate=0.3, smoothing=1, epsilon=0.06)

    def chances(log_weights, kept=1.0):
        softmax = np.exp(log_weights) / np.exp(log_weights).sum()
        return 0.94 * (kept * softmax + (1 - kept) / 3) + 0.02

    # η is 0.1 and π is 1/3. Of the rewards 0, 0, 0, 0, 1 and 4, the percentiles are 0 and 1.
    log_weights = np.array([-0.3, 0.3, 0.3])
    assert teacher.percentiles == (0, 1)
    assert teacher.probabilities == pytest.approx(chances(log_weights))
    at_hand_out, tasks = chances(log_weights)[0], teacher.ask(50)
    first, second = (tasks[tasks["arm"] == 0][[row]] for row in (0, 1))
    for task, score in [(first, 10), (second, 30)]:  # the second comes late, after its arm's chance has risen
        teacher.tell(task, [score])
        log_weights[0] += 0.1 / at_hand_out
        assert teacher.probabilities == pytest.approx(chances(log_weights))
    teacher.learning_rate = 0
    teacher.tell(POOL[[0] * 8], np.zeros(8))
    kept = math.prod(1 - 1 / t for t in range(3 + 1, 3 + 16 + 1))
    assert teacher.probabilities == pytest.approx(chances(log_weights, kept))
    assert shares(teacher) == teacher.probabilities


@pytest.mark.parametrize(("failure", "success"), [(0, 1), (-500, -100)])
def test_learnability_draws_in_proportion_to_p_times_one_minus_p(failure, success):
    solved = np.arange(100)[:, None] < [50, 10, 100]
    teacher = taught("learnability", np.where(solved, success, failure), memory_episodes=100, epsilon=0)
    assert shares(teacher) == [0.25 / 0.34, 0.09 / 0.34, 0]


def test_learnability_forgets_old_scores_and_keeps_a_given_range():
    teacher = taught(
        "learnability", [[0, 0, 0]] * 9 + [[8, 0, 0]] * 2, memory_episodes=2, score_range=[0, 10]
    )
    p = (0.6 * 2 + 0.05) / 2.1  # the mean moves half-way twice, to 6; the prior is a tenth of an episode
    assert teacher.sampler.weights[0] == pytest.approx(p * (1 - p))


def test_scores_reach_their_task_whatever_its_values():
    """Syllabus: scores go to the wrong task unless the tasks are 0…n−1."""
    space = currl.TaskSpace(size=currl.Int(-2, 3), map=currl.Choice([2, "cave", 0]))
    teacher, task = currl.make_teacher("tscl-online", space, 0, epsilon=0), {"size": -1, "map": 0}
    for score in (0, 1):
        tasks = space.sample(500, 0)
        teacher.tell(tasks, [score * (each == task) for each in tasks])
    assert list(teacher.ask(5)) == [task] * 5


def test_a_group_of_an_index_is_one_arm():
    space = currl.TaskSpace(example=currl.Index(9, groups=list("abcabcabc")))
    teacher = currl.make_teacher("tscl-online", space, 0, epsilon=0)
    teacher.tell([{"example": example} for example in (0, 1, 2)], [0, 0, 0])
    teacher.tell([{"example": example} for example in (3, 4, 5)], [0, 1, 0])
    assert set(teacher.ask(100)["example"]) == {1, 4, 7}


@pytest.mark.parametrize("size", [1, 16, 17, 5000])
@pytest.mark.parametrize("temperature", [None, 0.0, 0.5])
def test_the_tree_draws_as_a_flat_table_would(size, temperature):
    rng = np.random.default_rng(size)
    sampler, values = WeightedSampler(size, rng, temperature), np.full(size, float(temperature is None))
    for count in (min(size, 300), 1, min(size, 7)):
        arms = rng.choice(size, count, replace=False)
        values[arms] = rng.integers(1, 4, count) + (31 if temperature else 0)  # around a change of rank
        sampler.assign(arms, values[arms])
    weights = {None: values, 0.0: values == values.max(), 0.5: np.exp(2 * values)}[temperature]
    drawn = np.bincount(sampler.draw(20_000, 0.0), minlength=size)
    assert np.abs(np.cumsum(drawn / 20_000 - weights / weights.sum())).max() < 0.015
    assert not drawn[weights == 0].any()
