import matplotlib
import numpy as np

import currl
from currl.wrappers.heat_maps import heat_maps
from currl.wrappers.task_history import TaskHistory


def colour(name, level):
    return list(matplotlib.colormaps[name](level, bytes=True)[:3])


def test_time_runs_rightwards_tasks_upwards_and_the_unvisited_is_blank():
    space = currl.TaskSpace(kind=currl.Choice(["two\nlines", "$x^$"]))
    history = TaskHistory(space)
    for steps, code, score in ((100, 0, -5.0), (400, 1, 7.0)):
        history.add(space.from_codes([[code]]), np.array([score]))
        history.end_period(steps)
    picture = heat_maps(history)
    shares, scores = (picture[np.ix_([60, 120], [left + 60, left + 90])].tolist() for left in (170, 550))
    none, all_ = colour("magma", 0.0), colour("magma", 1.0)
    assert shares == [[none, all_], [all_, none]]  # the first period is a quarter of the 290 pixels
    assert scores == [[[255] * 3, colour("viridis", 1.0)], [colour("viridis", 0.0), [255] * 3]]


def test_one_period_of_equal_scores_is_drawn():
    space = currl.TaskSpace(x=currl.Float(0, 1), y=currl.Int(1, 3))
    history = TaskHistory(space)
    history.add(space.sample(5, 0), np.zeros(5))
    history.end_period(0)
    assert heat_maps(history).shape == (360, 930, 3)
