import itertools

import numpy as np
import pytest

import currl


def told(name, losses, groups=None, **options):
    space = currl.TaskSpace(example=currl.Index(len(losses), groups=groups))
    teacher = currl.make_teacher(name, space, 0, **options)
    teacher.tell(space.from_codes(np.arange(len(losses))[:, None]), -np.asarray(losses, float))
    return teacher


def test_hard_weights_admit_losses_up_to_lambda():
    teacher = told("self-paced", [0.4, 0.1, 0.8, 0.2])
    assert teacher.weights().tolist() == [0, 1, 0, 1]
    assert teacher.weights(threshold=0.5).tolist() == [1, 1, 0, 1]
    assert teacher.weights(share=1).all()


def test_soft_weights_by_hand():
    weights = told("self-paced-soft", [0.4, 0.1, 0.8, 0.2]).weights(threshold=0.5)
    assert weights == pytest.approx([0.2, 0.8, 0, 0.6])


@pytest.mark.parametrize("name", ["self-paced", "self-paced-soft"])
def test_the_floor_keeps_a_hard_class_in(name):
    losses, classes = np.arange(1, 11), [0] * 5 + [1] * 5
    assert told(name, losses, classes).weights()[5] > 0
    assert not told(name, losses, classes).weights()[7:].any()
    assert not told(name, losses, classes, floor=0).weights()[5:].any()


def test_diversity_follows_the_rank_threshold():
    losses, groups = np.random.default_rng(0).random(60), np.arange(60) % 3
    weights = told("self-paced-diverse", losses, groups, gamma=0.7).weights(threshold=0.2)
    for group in range(3):
        rank = losses[groups == group].argsort().argsort() + 1
        expected = losses[groups == group] < 0.2 + 0.7 / (np.sqrt(rank) + np.sqrt(rank - 1))
        assert weights[groups == group].tolist() == expected.tolist()


@pytest.mark.parametrize("gamma", [-0.4, -0.1, 0.3, [0.5, -0.3]])
def test_the_choice_is_the_best_of_all_subsets_for_either_sign(gamma):
    subsets = np.array(list(itertools.product([0, 1], repeat=10)))
    for seed in range(20):
        rng = np.random.default_rng(seed)
        losses, groups = rng.random(10), rng.permutation(np.arange(10) % 2)
        objective = subsets @ (losses - 0.8) - (gamma * np.sqrt(subsets @ np.eye(2)[groups])).sum(axis=1)
        best = subsets[objective.argmin()]
        weights = told("self-paced-diverse", losses, groups, gamma=gamma).weights(threshold=0.8)
        assert weights.tolist() == (best if best.any() else losses == losses.min()).tolist()


def test_hard_examples_are_rescored_but_not_trained_on_until_the_pace_admits_them():
    losses = np.arange(100.0)
    teacher = told("self-paced", losses, epochs=5)
    epochs = [teacher.ask(100) for _ in range(7)]
    hardest = [epoch["example"][epoch.train].max() for epoch in epochs]
    assert hardest == [49, 49, 59, 69, 79, 89, 99]
    assert set(range(70, 100)) <= {each for epoch in epochs[:4] for each in epoch["example"][~epoch.train]}


def test_soft_weights_become_shares_of_the_draws():
    teacher = told("self-paced-soft", np.arange(101) / 100, start=1)
    tasks = currl.Tasks.concatenate([teacher.ask(101) for _ in range(40)])
    easier_half = np.mean(tasks["example"][tasks.train] < 50)
    assert easier_half == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("name", ["self-paced", "self-paced-soft", "self-paced-diverse"])
def test_a_learner_in_the_loop_leaves_flipped_labels_out(name):
    x = np.random.default_rng(0).normal(size=(1000, 5))
    flipped = np.arange(1000) < 200
    signs = np.sign(x[:, 0]) * np.where(flipped, -1, 1)
    space = currl.TaskSpace(example=currl.Index(1000, groups=signs))
    teacher, weights = currl.make_teacher(name, space, 0, end=0.75, epochs=4), np.zeros(5)
    for _ in range(200):
        tasks = teacher.ask(50)
        signed = (x * signs[:, None])[tasks["example"]]
        teacher.tell(tasks, -np.logaddexp(0, -signed @ weights))
        weights += 0.01 * (tasks.train / (1 + np.exp(signed @ weights))) @ signed
    admitted = teacher.weights() > 0
    assert admitted[flipped].mean() < 0.2
    assert admitted[~flipped].mean() > 0.85


def test_diversity_needs_groups():
    with pytest.raises(currl.CurrlError, match="needs groups"):
        told("self-paced-diverse", [1, 2])
