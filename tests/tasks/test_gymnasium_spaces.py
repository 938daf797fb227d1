import numpy as np
import pytest
from gymnasium import spaces

from currl import Array, Choice, CurrlError, Float, Index, Int, TaskSpace


def test_a_space_comes_back_in_its_order():
    space = TaskSpace(z=Int(-3, 4), b=Float(0.1, 2), a=Array((2, 3), 0, 4, np.int8), goal=Array(2, -1, 1))
    converted = space.to_gymnasium()
    assert TaskSpace.from_gymnasium(converted) == space
    assert all(converted.contains({**task, "b": np.array(task["b"])}) for task in space.sample(20, 0))


def test_choices_and_indices_become_positions():
    converted = TaskSpace(map=Choice(["a", "b", "c"]), example=Index(7)).to_gymnasium()
    assert list(converted.values()) == [spaces.Discrete(3), spaces.Discrete(7)]


def test_an_unbounded_array_is_bounded_by_its_type():
    level = Array(2, dtype=np.uint8, sample=lambda n, rng: np.zeros((n, 2)))
    assert TaskSpace(level=level).to_gymnasium()["level"] == spaces.Box(0, 255, (2,), np.uint8)


@pytest.mark.parametrize(
    "given",
    [
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([2, 5], start=[1, -1]),
        spaces.MultiBinary([2, 3]),
        spaces.Box(np.float32([0.1, -3]), np.float32([0.7, 3])),
        spaces.Box(0, 255, (2, 2), np.uint8),
        spaces.Box(0.1, 0.7, ()),
        spaces.Box(2, 5, (), np.int64),
    ],
    ids=str,
)
def test_each_side_accepts_the_samples_of_the_other(given):
    space = TaskSpace.from_gymnasium(given)
    given.seed(0)
    theirs = [given.sample() for _ in range(20)]
    assert np.array_equal(space.tasks([{"task": value} for value in theirs])["task"], theirs)
    assert all(given.contains(np.asarray(task["task"], given.dtype)) for task in space.sample(20, 0))


@pytest.mark.parametrize(
    "given", [spaces.Box(0, np.inf, (2,)), spaces.Text(5), spaces.Dict(inner=spaces.Discrete(2))], ids=str
)
def test_a_space_with_no_counterpart_is_named(given):
    with pytest.raises(CurrlError, match="dimension of 'level'"):
        TaskSpace.from_gymnasium(spaces.Dict(level=given))
