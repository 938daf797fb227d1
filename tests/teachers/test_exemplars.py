import math
import tracemalloc

import numpy as np
import pytest

import currl
from currl.teachers.exemplars import diverse_fitness, greedy_subset
from currl.teachers.genetic import crossover, roulette

SELECTORS = ["greedy", "genetic", "top-error", "random-exemplars"]


def told(name, errors, features=None, seed=0, **options):
    space = currl.TaskSpace(example=currl.Index(len(errors), features))
    teacher = currl.make_teacher(name, space, seed, **options)
    teacher.tell(space.from_codes(np.arange(len(errors))[:, None]), -np.asarray(errors, float))
    return teacher


def test_diverse_fitness_by_hand():
    fitness = diverse_fitness(np.array([[1.0, 2.0, 4.0]]), np.array([[[0.0], [1.0], [3.0]]]))
    assert fitness[0] == pytest.approx(3 * (1 - math.exp(-1)) + 4 * (1 - math.exp(-4)))


@pytest.mark.parametrize("seed", range(10))
def test_each_greedy_step_raises_the_fitness_most(seed):
    rng = np.random.default_rng(seed)
    errors, points = rng.random(30), rng.normal(size=(30, 2))
    expected = []
    for _ in range(10):
        subsets = np.array([[*expected, each] for each in range(30) if each not in expected])
        expected.append(subsets[diverse_fitness(errors[subsets], points[subsets]).argmax(), -1])
    assert greedy_subset(errors, points, 10).tolist() == expected


@pytest.mark.parametrize(
    ("name", "options", "picks"),
    [("top-error", {}, {0, 1}), ("greedy", {}, {0, 7}), ("genetic", {"fitness": "diverse"}, {0, 7})],
)
def test_only_diversity_passes_over_a_near_copy(name, options, picks):
    errors, places = [1, 0.9, 0, 0, 0, 0, 0, 0.5], [0, 0.01, 1, 2, 3, 4, 5, 6]
    assert set(told(name, errors, places, **options).ask(2)["example"]) == picks


@pytest.mark.parametrize("name", SELECTORS)
@pytest.mark.parametrize("sizes", [(3, 3, 3, 191), (1, 150, 48, 1), (199, 1)])
def test_no_example_comes_twice_until_all_are_used(name, sizes):
    rng = np.random.default_rng(0)
    teacher = told(name, rng.random(200), rng.integers(3, size=(200, 2)))
    assert sorted(np.concatenate([teacher.ask(n)["example"] for n in sizes])) == list(range(200))
    assert len(set(teacher.ask(5)["example"])) == 5


def test_greedy_memory_is_linear_in_the_pool():
    rng = np.random.default_rng(0)
    features = rng.random((100_000, 8), np.float32)
    teacher = told("greedy", rng.random(len(features)), features)
    tracemalloc.start()
    picks = [teacher.ask(n)["example"] for n in (16, 1000)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(np.concatenate(picks))) == 1016
    assert peak < 5 * features.nbytes


def test_roulette_goes_by_fitness_less_its_minimum():
    rng = np.random.default_rng(0)
    shares = np.bincount(roulette(np.array([10.0, 11, 13]), 20_000, rng)) / 20_000
    assert shares[0] == 0
    assert shares[1:] == pytest.approx([0.25, 0.75], abs=0.01)
    assert np.bincount(roulette(np.ones(4), 20_000, rng)) / 20_000 == pytest.approx([0.25] * 4, abs=0.01)


@pytest.mark.parametrize(("points", "rate", "cuts"), [(1, 1, 1), (2, 1, 2), (2, 0, 0)])
def test_crossover_swaps_parents_at_each_cut(points, rate, cuts):
    children = crossover(np.zeros((50, 6)), np.ones((50, 6)), points, rate, np.random.default_rng(0))
    assert (np.count_nonzero(np.diff(children), axis=1) == cuts).all()
    assert (children[:50] + children[50:] == 1).all()


def test_the_first_population_is_disjoint_and_the_best_seen_wins():
    populations = []

    def fitness(examples, losses):
        populations.append(examples)
        return losses.sum(axis=1)

    errors = np.random.default_rng(0).random(400)
    picks = told("genetic", errors, fitness=fitness, mutation=0, elite=0).ask(4)["example"]
    assert len(np.unique(populations[0])) == 50 * 4
    assert all(len(set(subset)) == 4 for subset in np.concatenate(populations))
    assert errors[picks].sum() == errors[np.concatenate(populations)].sum(axis=1).max()
    assert errors[picks].sum() > errors[populations[0]].sum(axis=1).max()


def test_a_fitness_that_is_not_finite_is_refused():
    teacher = told("genetic", np.ones(20), fitness=lambda examples, losses: losses[:, 0] * np.nan)
    with pytest.raises(currl.CurrlError, match="one finite number"):
        teacher.ask(2)


@pytest.mark.parametrize("name", [*SELECTORS, "self-paced"])
def test_a_nan_loss_names_its_example(name):
    with pytest.raises(currl.CurrlError, match=r"'example': 1.*NaN"):
        told(name, [0.5, np.nan, 0.1])
