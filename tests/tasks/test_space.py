import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from currl import Array, Choice, CurrlError, Float, Index, Int, Tasks, TaskSpace

SPACE = TaskSpace(size=Int(5, 9), dark=Choice([False, True]), noise=Float(0, 1))
quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)


def ranges(ends):
    return st.lists(ends, min_size=2, max_size=2, unique=True).map(sorted)


scalars = st.one_of(
    ranges(st.integers(-(2**53), 2**53)).map(lambda ends: Int(*ends)),
    ranges(st.integers(-(10**6), 10**6)).map(lambda ends: Float(ends[0] / 7, ends[1] / 7)),
    ranges(st.integers(-30, 30)).map(lambda ends: Float(3.0 ** ends[0], 3.0 ** ends[1], log=True)),
    st.lists(st.none() | st.text("abé") | st.integers(), min_size=1, max_size=5, unique=True).map(Choice),
    st.integers(1, 2**53).map(Index),
)
arrays = st.builds(
    Array,
    st.sampled_from([1, 3, (2, 2)]),
    st.integers(-9, 0),
    st.integers(0, 9),
    st.sampled_from([np.int8, np.int64, np.float32, np.float64]),
)


def spaces(dimensions):
    return st.dictionaries(st.sampled_from("abcd"), dimensions, min_size=1).map(lambda d: TaskSpace(**d))


@quick
@given(spaces(scalars | arrays), st.integers(0, 99))
def test_samples_survive_the_trip_through_dicts_and_have_unit_features(space, seed):
    tasks = space.sample(6, seed)
    assert np.array_equal(space.tasks(tasks).table, tasks.table)
    assert np.array_equal(space.sample(6, seed).table, tasks.table)
    assert all(np.array_equal(tasks[name][4], tasks[4][name]) for name in space.dimensions)
    features = space.features(tasks)
    assert ((features > -1e-9) & (features < 1 + 1e-9)).all()


@quick
@given(spaces(scalars))
def test_scalar_tasks_are_plain_enough_for_json(space):
    rows = list(space.sample(3, 0))
    assert json.loads(json.dumps(rows)) == rows


def test_int_includes_both_ends_and_a_log_float_is_even_in_decades():
    tasks = TaskSpace(size=Int(-1, 1), rate=Float(1e-4, 1, log=True)).sample(8000, 0)
    assert np.bincount(tasks["size"] + 1) / 8000 == pytest.approx([1 / 3] * 3, abs=0.02)
    decades, _ = np.histogram(tasks["rate"], [1e-4, 1e-3, 1e-2, 1e-1, 1])
    assert decades / 8000 == pytest.approx([0.25] * 4, abs=0.02)


def test_features_by_hand():
    space = TaskSpace(size=Int(5, 9), rate=Float(1, 100, log=True), map=Choice(["a", "b", "c"]))
    features = space.features(space.tasks([{"size": 6, "rate": 10, "map": "c"}]))
    assert features[0] == pytest.approx([0.25, 0.5, 0, 0, 1])


def test_a_choice_hands_back_the_very_objects():
    values = [len, {"walls": 3}, np.eye(2), ["SF", "FG"], [1, [2, 3]], None, "7", 7]
    space = TaskSpace(level=Choice(values))
    tasks = space.tasks([{"level": value} for value in values])
    assert tasks.codes[:, 0].tolist() == list(range(8))
    assert all(task["level"] is value for task, value in zip(tasks, values, strict=True))
    assert tasks["level"][2] is values[2]


def test_a_choice_of_an_array_gives_python_numbers():
    assert type(TaskSpace(size=Choice(np.arange(3))).sample(1, 0)[0]["size"]) is int


def test_rows_keep_their_ids_and_marks():
    tasks = SPACE.sample(4, 0).marked(train=[True, False, True, False], player=[0, 0, 1, 2])
    tasks.table[:, 0] = [10, 11, 12, 13]
    for key in (slice(1, None, 2), [1, 3], np.array([1, 3]), ~tasks.train):
        part = tasks[key]
        assert (part.ids.tolist(), part.train.tolist(), part.player.tolist()) == ([11, 13], [0, 0], [0, 2])
        assert list(part) == [tasks[1], tasks[-1]]
    assert Tasks.concatenate([tasks[:1], tasks[3:]]).ids.tolist() == [10, 13]
    fresh = SPACE.sample(1, 0)
    assert (fresh.ids[0], fresh.train[0], fresh.player[0]) == (-1, True, 0)


def test_an_array_uses_its_own_sampler_and_mutation_and_leaves_the_rest():
    walls = Array(
        (2, 2), dtype=np.int8, sample=lambda n, rng: np.ones((n, 2, 2)), mutate=lambda values, rng: values + 1
    )
    space = TaskSpace(size=Int(0, 99), walls=walls)
    parents = space.sample(5, 0)
    children = space.mutate(parents, np.random.default_rng(0))
    assert children["walls"].dtype == np.int8 and children["walls"].shape == (5, 2, 2)
    assert (children["walls"] == 2).all() and (parents["walls"] == 1).all()
    assert np.array_equal(children["size"], parents["size"])


def test_an_index_is_never_listed_and_scales_its_features():
    assert TaskSpace(seed=Index(2**50)).sample(100, 0)["seed"].max() > 2**49
    space = TaskSpace(example=Index(3, features=[[10, 1], [20, 1], [50, 1]], groups=["b", "a", "b"]))
    assert space.features(space.tasks([{"example": 1}])).tolist() == [[0.25, 0, 1, 0]]


def encode(dimension, value):
    return TaskSpace(x=dimension).tasks([{"x": value}])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Int(9, 5), "reversed"),
        (lambda: Int(0.5, 5), "whole number"),
        (lambda: Int(0, 2**60), "between"),
        (lambda: Float(2, 1), "reversed"),
        (lambda: Float(1, 1), "empty"),
        (lambda: Float(0, np.inf), "finite"),
        (lambda: Float(0, 1, log=True), "above 0"),
        (lambda: Float(1, 2, log="false"), "true or false"),
        (lambda: Choice([]), "empty"),
        (lambda: Choice({"a", "b"}), "takes a list"),
        (lambda: Choice("ab"), "takes a list"),
        (lambda: Index(0), "between 1"),
        (lambda: Index(3, groups=[0, 1]), "one row of groups"),
        (lambda: Index(2, features=[0, np.nan]), "NaN"),
        (lambda: Array(2), "finite low and high"),
        (lambda: Array(2, 1, 0), "reversed"),
        (lambda: Array(2, 0, [1, 2, 3]), "of shape"),
        (lambda: Array(2, 0, 300, np.int8), "do not fit int8"),
        (lambda: TaskSpace(), "at least one"),
        (lambda: TaskSpace(size=(5, 9)), "Use currl.Int"),
        (lambda: SPACE.sample(1)["sise"], "Did you mean 'size'"),
        (lambda: SPACE.tasks([{"size": 5}]), r"lacks a value for \['dark', 'noise'\]"),
        (lambda: SPACE.mutate(SPACE.sample(1), None), "can be edited"),
        (lambda: encode(Int(5, 9), 10), "'x': the value must be between 5 and 9"),
        (lambda: encode(Int(5, 9), 5.5), "whole number"),
        (lambda: encode(Choice(["a"]), "b"), "one of"),
        (lambda: encode(Array(2, 0, 1), [0, 2]), "outside the bounds"),
        (lambda: encode(Array(2, 0, 1), [0, np.nan]), "NaN"),
        (lambda: encode(Array(2, 0, 1), ["a", "b"]), "not a number"),
        (lambda: encode(Array(2, 0, 99, np.int8), [0, 2.5]), "cannot store"),
        (lambda: encode(Array(2, 0, 99, np.int8), [0, 300]), "cannot store"),
        (lambda: TaskSpace(x=Array(2, sample=lambda n, rng: np.zeros((n, 3)))).sample(1), "of shape"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(CurrlError, match=message):
        build()
