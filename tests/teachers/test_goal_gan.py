import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

import currl
from currl.teachers.labelling import INTERMEDIATE, TOO_EASY, TOO_HARD, SpacedStore
from currl.teachers.lsgan import LeastSquaresGan
from currl.teachers.unit_box import UnitBox

PLANE = currl.TaskSpace(x=currl.Float(-5, 5), y=currl.Float(-5, 5))


def goal_space(dimensions=2):
    return currl.TaskSpace(goal=currl.Goal(dimensions, -5, 5))


def in_torch(network):
    weights = torch.tensor(network.weights, requires_grad=True)

    def forward(values):
        for depth, layer in enumerate(network._layers(weights)):
            values = values @ layer[:-1] + layer[-1]
            values = torch.nn.functional.leaky_relu(values, 0.2) if depth < 2 else values
        return values

    return weights, forward


def test_the_gradients_are_those_of_the_papers_losses():
    rng = np.random.default_rng(0)
    gan = LeastSquaresGan(3, 16, 1e-3, rng)
    points, noise = rng.uniform(-1, 1, (20, 3)).astype(np.float32), rng.standard_normal((20, 4), np.float32)
    positive = rng.random(20) < 0.3
    (g_weights, generator), (d_weights, network) = in_torch(gan.generator), in_torch(gan.discriminator)
    y = torch.tensor(positive, dtype=torch.float32)[:, None]
    real, fake = (
        network(gan.zoom * torch.tensor(points)),
        network(gan.zoom * generator(torch.tensor(noise)).tanh()),
    )
    d_loss = (y * (real - 1) ** 2 + (1 - y) * (real + 1) ** 2).mean() + ((fake + 1) ** 2).mean()
    (d_gradient,) = torch.autograd.grad(d_loss, d_weights, retain_graph=True)
    (g_gradient,) = torch.autograd.grad(((fake - 1) ** 2).mean(), g_weights)

    generated = gan.generator.forward(noise)
    gan.discriminator_gradient(points, positive, np.tanh(generated[-1]))
    gan.generator_gradient(generated)
    np.testing.assert_allclose(gan.discriminator.gradient, d_gradient, atol=1e-4)
    np.testing.assert_allclose(gan.generator.gradient, g_gradient, atol=1e-4)


def test_the_gan_finds_both_positive_clusters_and_avoids_the_negative_one():
    rng = np.random.default_rng(0)
    centres = np.array([[-0.5, 0.4], [0.5, 0.4], [0, -0.5]])
    cluster = np.arange(300) % 3
    gan = LeastSquaresGan(2, 32, 3e-4, rng)
    gan.fit(centres[cluster] + rng.normal(0, 0.08, (300, 2)), cluster < 2, 800, rng)
    near = (np.linalg.norm(gan.generate(1000, rng)[:, None] - centres, axis=2) < 0.25).mean(axis=0)
    assert near[:2].min() > 0.2 and near[:2].sum() > 0.7 and near[2] < 0.01


@pytest.mark.parametrize(("failed", "solved"), [(0, 1), (-200, -90)])
def test_goals_are_labelled_by_all_their_rollouts_in_any_order_and_on_any_scale(failed, solved):
    teacher = currl.make_teacher("goal-gan", PLANE, seed=0, rollouts=4, round_tasks=4, max_success=0.7)
    tasks = teacher.ask(20)
    assert (tasks.codes.reshape(5, 4, 2) == tasks.codes[::4, None]).all()
    scores = np.where((np.arange(4) < np.arange(5)[:, None]).ravel(), solved, failed)  # goal i: i successes
    order = np.random.default_rng(0).permutation(19)  # the last goal's last rollout is still out
    teacher.tell(tasks[order[:9]], scores[order[:9]])
    teacher.tell(tasks[order[9:]], scores[order[9:]])
    assert teacher.snapshots[0]["labels"].tolist() == [TOO_HARD, INTERMEDIATE, INTERMEDIATE, TOO_EASY]
    assert teacher.replay.codes.tolist() == tasks.codes[[4, 8]].tolist()
    assert teacher.metrics()["intermediate_share"] == 0.5

    teacher.tell(tasks[19:], scores[19:])
    teacher.tell(teacher.ask(16), [failed] * 16)
    assert teacher.snapshots[1]["labels"].tolist() == [TOO_EASY] + [TOO_HARD] * 4


def teach(teacher, chance, rounds, reached=None):
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        tasks = teacher.ask(384)
        signals = {name: reached(tasks.codes, rng) for name in teacher.needs}
        teacher.tell(tasks, rng.random(384) < chance(tasks.codes), **signals)
    return teacher.ask(600).codes


def test_it_follows_a_frontier_that_moves_outwards():
    teacher = currl.make_teacher("goal-gan", PLANE, seed=0, replay_share=0)
    for radius in (1, 2, 3):
        goals = teach(teacher, lambda g, r=radius: np.clip(r + 0.5 - np.linalg.norm(g, axis=1), 0, 1), 6)
        assert np.median(np.linalg.norm(goals, axis=1)) == pytest.approx(radius, abs=0.5)


@pytest.mark.parametrize(("elsewhere", "seed"), [(0, 0), (0, 1), (1, 2), (1, 3)])
def test_it_recovers_when_no_goal_is_intermediate(elsewhere, seed):
    def around(centre):
        return lambda goals: np.where(np.linalg.norm(goals - centre, axis=1) < 1.2, 0.5, elsewhere)

    teacher = currl.make_teacher("goal-gan", PLANE, seed=seed, replay_share=0)
    assert np.median(teach(teacher, around([-3, -3]), 5), axis=0) == pytest.approx([-3, -3], abs=0.7)
    teach(teacher, lambda goals: elsewhere, 3)
    assert "searching" in teacher.status()
    assert np.median(teach(teacher, around([3, 3]), 15), axis=0) == pytest.approx([3, 3], abs=0.8)


def test_visited_states_lead_it_to_the_few_feasible_goals():
    def feasible(goals):
        return np.abs(goals - 1).max(axis=1) < 1.5

    def reached(goals, rng):
        return rng.normal(1, 0.3, goals.shape)

    informed, blind = (
        currl.make_teacher("goal-gan", goal_space(6), seed=0, **options)
        for options in ({}, {"visited": None})
    )
    assert informed.needs == ("achieved_goal",) and blind.needs == ()
    assert feasible(teach(informed, lambda goals: 0, 2, reached)).mean() > 0.7
    assert feasible(teach(blind, lambda goals: 0, 2)).mean() < 0.05


def test_visited_states_can_come_from_the_observations():
    space = currl.TaskSpace(goal=currl.Array(2, -3, 7))
    teacher = currl.make_teacher("goal-gan", space, seed=0, visited="trajectory", round_tasks=2)
    env = currl.make_vec_env("currl/PointMaze-v0", teacher, n_envs=6)
    env.reset()
    for _ in range(200):
        env.step(np.tile([1, 0], (6, 1)))
    assert teacher.replay.codes[-1] == pytest.approx([4.9, 0], abs=0.01)


@pytest.mark.parametrize("reached", [[[1, 2, 3]], [[np.nan, 0]], [["a", "b"]]])
def test_a_bad_visited_state_is_refused_and_changes_nothing(reached):
    teacher = currl.make_teacher("goal-gan", goal_space(), seed=0)
    with pytest.raises(currl.CurrlError, match="2 finite numbers"):
        teacher.tell(teacher.ask(1), [0], achieved_goal=reached)
    assert not teacher.results and not teacher.told


def test_the_unit_box_covers_every_kind_of_number():
    space = currl.TaskSpace(
        rate=currl.Float(0.01, 100, log=True),
        size=currl.Int(2, 6),
        shift=currl.Array(1, low=0, sample=lambda n, rng: rng.uniform(0, 50, (n, 1))),
    )
    box = UnitBox(space)
    assert box.from_unit(np.array([[0.5, 0.3, 0.5], [9, -9, -9]])).ravel() == pytest.approx(
        [1, 3, 25, 100, 2, 0], rel=0.01
    )
    assert box.to_unit(np.array([[10, 5, 0.0]]))[0] == pytest.approx([0.75, 0.75, 0])


def test_stored_goals_keep_their_distance_and_their_number():
    rng, store = np.random.default_rng(0), SpacedStore(2, 0.1, lambda codes: codes)
    store.add(np.array([[0, 0], [0.08, 0], [0.16, 0]]), rng)
    assert store.codes.tolist() == [[0, 0], [0.16, 0]]
    for _ in range(3):
        store.add(rng.random((600, 2)), rng)
    assert len(store.codes) > 50 and pdist(store.codes).min() > 0.1
    for _ in range(6):
        store.add(1000 * rng.random((500, 2)), rng)
    assert len(store.codes) == store.capacity


def test_snapshots_span_a_long_run_evenly():
    teacher = currl.make_teacher("goal-gan", PLANE, seed=0, round_tasks=1)
    for _ in range(100):
        teacher.tell(teacher.ask(3), [0, 0, 0])
    assert [each["round"] for each in teacher.snapshots] == list(range(0, 100, 4))


def test_it_conforms_over_many_rounds_with_visited_states():
    currl.check_teacher("goal-gan", goal_space(), round_tasks=4, gan_updates=1, spacing=0.2)


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (currl.TaskSpace(level=currl.Choice(["a", "b"])), {}, "'level' is not a Float"),
        (PLANE, {"rollouts": 1}, "rollouts must be between 2"),
        (PLANE, {"min_success": 0.9, "max_success": 0.1}, "must be below"),
        (PLANE, {"visited": True}, "info key"),
    ],
)
def test_bad_settings_are_refused(space, options, message):
    with pytest.raises(currl.CurrlError, match=message):
        currl.make_teacher("goal-gan", space, **options)
