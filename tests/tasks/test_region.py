import numpy as np
import pytest

from currl import Array, Choice, CurrlError, Float, Int, TaskSpace
from currl.tasks import Region

SPACE = TaskSpace(
    size=Int(1, 9), noise=Float(0, 1), map=Choice(["a", "b", "c", ("a", "c")]), goal=Array(2, 0, 1, np.int8)
)


@pytest.mark.parametrize(
    ("spec", "holds"),
    [
        (None, lambda task: True),
        ({"size": 4}, lambda task: task["size"] == 4),
        ({"size": [4, 6]}, lambda task: 4 <= task["size"] <= 6),
        ({"size": Int(4, 4)}, lambda task: task["size"] == 4),
        ({"size": Choice([2, 9])}, lambda task: task["size"] in (2, 9)),
        ({"noise": (0.2, 0.5), "map": "b"}, lambda task: 0.2 <= task["noise"] <= 0.5 and task["map"] == "b"),
        ({"map": ["a", "b"]}, lambda task: task["map"] in ("a", "b")),
        ({"map": ["a", "c"]}, lambda task: task["map"] == ("a", "c")),
        ({"goal": [0, 1]}, lambda task: task["goal"].tolist() == [0, 1]),
        ([{"size": 1}, {"map": "c"}], lambda task: task["size"] == 1 or task["map"] == "c"),
    ],
)
def test_a_region_holds_and_draws_exactly_its_tasks(spec, holds):
    region, everywhere = Region(SPACE, spec), SPACE.sample(600, 0)
    assert region.contains(everywhere).tolist() == [holds(task) for task in everywhere]
    drawn, inside = region.sample(600, np.random.default_rng(0)), everywhere[region.contains(everywhere)]
    assert all(map(holds, drawn))
    assert set(drawn["size"]) == set(inside["size"]) and set(drawn["map"]) == set(inside["map"])


def test_each_dict_of_a_list_gets_an_equal_share():
    drawn = Region(SPACE, [{"size": 1}, {"size": (2, 9)}]).sample(4000, np.random.default_rng(0))
    assert np.mean(drawn["size"] == 1) == pytest.approx(0.5, abs=0.03)


def test_projecting_keeps_the_free_dimensions_and_the_originals():
    tasks = SPACE.sample(50, 0)
    moved = Region(SPACE, {"size": 9}).project(tasks, np.random.default_rng(0))
    assert (moved["size"] == 9).all() and np.array_equal(moved["noise"], tasks["noise"])
    assert np.array_equal(tasks.table, SPACE.sample(50, 0).table)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"sise": 4}, "Did you mean 'size'"),
        ({"size": 10}, "between 1 and 9"),
        ({"size": [6, 4]}, "reversed"),
        ({"size": [1, 2, 3]}, "pair"),
        ({"map": "z"}, "one of"),
        ({"map": ["a", "z"]}, "not 'z'"),
        ({"map": []}, "empty"),
        ([], "list of such"),
        ("size", "list of such"),
        (4, "list of such"),
    ],
)
def test_a_bad_pin_is_named(spec, message):
    with pytest.raises(CurrlError, match=message):
        Region(SPACE, spec)
