import math

import numpy as np
import pytest
import scipy.stats

from currl.experiments.diagnosis import diagnose
from currl.experiments.mastery import forgetting
from currl.experiments.statistics import (
    bootstrap,
    censored_median,
    holm,
    interquartile_mean,
    mean_interval,
    mean_under_curve,
    paired_p_value,
)
from currl.experiments.verdict import judge


def test_formulas_by_hand():
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, -50])) == 3.5
    assert mean_interval([1, 2, 3]) == pytest.approx((2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4)
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    # A triangle over the first 10 steps, then level: (5 + 30) / 40. A point past the budget is cut off.
    assert mean_under_curve(np.array([0, 10]), np.array([0, 1]), 40) == 0.875
    assert mean_under_curve(np.array([0, 20]), np.array([0, 1]), 10) == 0.25


def test_they_agree_with_scipy():
    values = np.random.default_rng(0).normal(0.3, 1, 11)
    assert paired_p_value(values) == pytest.approx(scipy.stats.ttest_1samp(values, 0).pvalue)
    assert interquartile_mean(values) == pytest.approx(scipy.stats.trim_mean(values, 0.25))
    theirs = scipy.stats.bootstrap(
        (values,), np.mean, method="percentile", random_state=0
    ).confidence_interval
    assert bootstrap(values, lambda each: each.mean(axis=-1))[1:] == pytest.approx(theirs, abs=0.05)


def test_unsolved_runs_are_censored_and_not_dropped():
    assert bootstrap([1, 2, 9, math.inf, math.inf], censored_median) == (9, 1, math.inf)
    assert bootstrap([1, 2, math.inf, math.inf, math.inf], censored_median)[0] == math.inf


OUTCOMES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "solved or not": lambda rng, shape: (rng.random(shape) < 0.5) * rng.normal(0.8, 0.02, shape),
    "mostly unsolved": lambda rng, shape: (rng.random(shape) < 0.15) * rng.random(shape),
}


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize(("seeds", "teachers"), [(5, 1), (5, 6), (10, 3)])
def test_equal_teachers_are_rarely_told_apart(outcome, seeds, teachers):
    rng = np.random.default_rng(0)
    areas = OUTCOMES[outcome](rng, (2000, teachers + 1, seeds)) + rng.normal(size=(2000, 1, seeds))
    verdicts = [judge(dict(enumerate(each[1:] - each[0]))).values() for each in areas]
    assert np.mean([any(word in ("better", "worse") for word, _ in each) for each in verdicts]) < 0.06


def test_real_differences_are_found_with_enough_seeds():
    leads = np.array([0.3, 0.2, 0.25, 0.4, 0.3])
    verdicts = judge(
        {"ahead": leads, "behind": -leads, "level": leads - 0.3, "tied": 0 * leads, "few": leads[:4]}
    )
    words = [word for word, _ in verdicts.values()]
    assert words == [
        "better",
        "worse",
        "no detectable difference",
        "no detectable difference",
        "too few seeds",
    ]


def test_forgetting_is_told_from_noise():
    chances = np.full((20, 200, 1), 0.6)
    chances[:, 0, 0] = [1] * 10 + [0] * 10
    lost = forgetting((np.random.default_rng(0).random((20, 200, 8)) < chances).astype(float))
    assert lost[0] == 1 and np.mean(lost[1:] > 0) < 0.05


@pytest.mark.parametrize(
    ("recent", "threshold", "forgotten", "expected"),
    [
        ((0.001, 0, 1), 0.9, [], "nothing succeeds yet"),
        ((-200, -200, -200), -110, [], "nothing succeeds yet"),
        ((1, 1, 1), None, [], "everything is solved"),
        ((490, 480, 500), 475, [], "everything is solved"),
        ((7, 7, 7), None, [], "every score is 7"),
        ((0.5, 0, 1), 0.9, ["size=5", "size=6"], "forgetting size=5 and 1 more"),
    ],
)
def test_a_stuck_run_says_why(recent, threshold, forgotten, expected):
    assert diagnose(recent, threshold, forgotten).startswith(expected)
    assert diagnose((0.5, 0, 1), threshold, []) == ""
