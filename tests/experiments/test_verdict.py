"""What the verdict and its table say when a comparison shows little."""

import numpy as np
import pytest
from small_runs import TEMPLATE

import currl
from currl.experiments.figures import sampling
from currl.experiments.verdict import table_rows


@pytest.fixture(scope="module")
def too_short(tmp_path_factory):
    folder = tmp_path_factory.mktemp("short")
    options = {"alp-gmm": {"fit_episodes": 5000}}
    return currl.compare(
        TEMPLATE, "alp-gmm,target", 1, steps=500, out=folder, workers=1, teacher_options=options
    )


def test_it_says_when_nothing_was_learned_and_when_a_teacher_never_left_uniform(too_short):
    assert "Every evaluation scored 0, so" in too_short.verdict
    assert ". alp-gmm played exactly the tasks that uniform did" in too_short.verdict


def test_empty_columns_are_left_out(too_short):
    assert table_rows(too_short.summary)[0] == [
        "teacher",
        "solved",
        "final score",
        "area under curve",
        "verdict",
    ]


@pytest.mark.parametrize(("episodes", "periods"), [(10, 4), (200, 12), (10**6, 48)])
def test_few_episodes_are_drawn_in_few_periods(episodes, periods):
    shares = np.repeat([[1.0, 0.0, np.nan], [0.0, 1.0, np.nan]], [12, 24, 12], axis=1)
    figure = sampling({"auto": {"size": (["5", "6"], shares)}}, ["size"], 100, episodes)
    drawn = figure.axes[0].images[0].get_array()
    assert drawn.shape[1] == periods
    assert drawn[0, 0] == 2 and drawn[0, periods // 2] == 0 and drawn.mask[0, -1]
