import numpy as np
import pytest
import torch

import currl
from currl.envs.maze_levels import built_levels, level_space, level_text
from currl.tasks.buildable import BuildableArray
from currl.teachers.level_builder import LevelBuilder
from currl.teachers.paired import regrets

LINE = currl.TaskSpace(size=currl.Int(0, 7))


def flags(**changes):
    options = {"moves": [(3, 6)], "build": lambda choices: (choices[..., None] == np.arange(6)).any(axis=1)}
    return currl.TaskSpace(walls=BuildableArray(6, 0, 1, bool, **options | changes))


def test_regret_is_the_antagonists_best_minus_the_protagonists_mean():
    protagonist, antagonist = [[0.2, 0.4, 0.9], [1, 1, 1]], [[0.1, 0.8, 0], [0, 0.25, 0]]
    assert regrets(np.stack([protagonist, antagonist], axis=2)) == pytest.approx([0.8 - 0.5, 0.25 - 1])


def test_the_builder_is_paid_each_levels_regret_once_both_players_have_finished(monkeypatch):
    teacher, lessons = currl.make_teacher("paired", flags(), seed=0, levels_per_update=2), []
    monkeypatch.setattr(teacher.builder, "learn", lambda *arguments: lessons.append(arguments))
    tasks = currl.Tasks.concatenate([teacher.ask(3), teacher.ask(6)])
    assert tasks.player.tolist() == [0, 1] * 4 + [0] and tasks.train.all()
    assert np.array_equal(tasks.codes[:8], tasks.codes[[0, 4]].repeat(4, axis=0))
    assert teacher.extra_steps == 3 * 3  # three levels begun, of three moves each

    returns = np.array([0.2, 0.9, 0.4, 0.1, 1.0, 0.0, 0.5, 0.25, 7])
    for rows in ([8, 6, 1], [0, 7, 2, 4, 3], [5]):
        assert not lessons
        teacher.tell(tasks[rows], np.ones(len(rows)), **{"return": returns[rows]})
    [(choices, _, _, paid, _)] = lessons
    assert paid == pytest.approx([0.9 - 0.3, 0.25 - 0.75])
    assert np.array_equal(teacher.space["walls"].build(choices), tasks.codes[[0, 4]])
    assert teacher.metrics()["regret"] == pytest.approx(0.05)


def test_results_for_forgotten_or_foreign_levels_are_dropped():
    teacher = currl.make_teacher("paired", LINE, seed=0, levels_per_update=2, episodes=1)
    old = teacher.ask(4)
    teacher.ask(4 * 16)
    teacher.tell(currl.Tasks.concatenate([old, LINE.sample(4, 0)]), np.ones(8))
    assert not teacher.heard.any() and not teacher.metrics()


def test_the_builders_gradient_is_that_of_ppos_loss():
    rng = np.random.default_rng(0)
    builder = LevelBuilder([(1, 3), (4, 5)], 8, 1e-3, 0.1, rng)
    choices, built_log_chances, _ = builder.build(16, rng)
    old = built_log_chances + rng.normal(0, 0.3, choices.shape).astype(np.float32)
    advantages, targets = rng.normal(size=(2, 16, 5)).astype(np.float32)
    builder.find_gradient(choices, old, advantages, targets)

    weights = torch.tensor(builder.network.weights, requires_grad=True)
    outputs = torch.tensor(builder.inputs(choices))
    for depth, layer in enumerate(builder.network._layers(weights)):
        outputs = outputs @ layer[:-1] + layer[-1]
        outputs = outputs if depth == 2 else torch.nn.functional.leaky_relu(outputs, 0.2)
    barred = torch.arange(5) >= torch.tensor([3, 5, 5, 5, 5])[:, None]
    policy = torch.distributions.Categorical(logits=outputs[..., :-1].masked_fill(barred, -1e9))
    log_chances, gains = policy.log_prob(torch.tensor(choices)), torch.tensor(advantages)
    assert log_chances.detach().numpy() == pytest.approx(built_log_chances, abs=1e-5)
    ratios = (log_chances - torch.tensor(old)).exp()
    loss = -torch.minimum(gains * ratios, gains * ratios.clamp(0.8, 1.2)) - 0.1 * policy.entropy()
    (loss + 0.5 * (outputs[..., -1] - torch.tensor(targets)) ** 2).mean().backward()
    assert builder.network.gradient == pytest.approx(weights.grad.numpy(), abs=1e-5)


@pytest.mark.parametrize("scale", [1, 1e6])
def test_the_builder_finds_the_levels_that_only_the_antagonist_solves(scale):
    teacher = currl.make_teacher("paired", LINE, seed=0, levels_per_update=64, builder_learning_rate=0.003)
    for _ in range(60):
        tasks = teacher.ask(256)
        teacher.tell(tasks, scale * (tasks["size"] <= np.where(tasks.player == 1, 4, 2)))
    assert np.isin(teacher.ask(1024)["size"], [3, 4]).mean() > 0.85


def test_every_value_of_a_wide_dimension_can_be_built():
    space = currl.TaskSpace(size=currl.Int(-20, 20), name=currl.Choice(range(100, 120)))
    tasks = currl.make_teacher("paired", space, seed=0, episodes=1).ask(4096)
    assert set(tasks["size"]) == set(range(-20, 21)) and set(tasks["name"]) == set(range(100, 120))


def test_it_conforms_while_the_builder_learns():
    currl.check_teacher("paired", level_space(walls=2), levels_per_update=16, builder_hidden=4)


def test_a_maze_is_built_goal_first_and_walls_never_cover_the_goal_or_the_agent():
    apart, together = built_levels(np.array([[0, 2, 1, 0, 2, 1], [3, 3, 2, 5, 5, 4]]))
    assert level_text(apart) == ["G#v" + "." * 10] + ["." * 13] * 12
    assert level_text(together)[0] == "...G<#......."


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (lambda: currl.TaskSpace(seed=currl.Index(9)), "is an Index"),
        (lambda: currl.TaskSpace(level=currl.Array(3, 0, 1)), "must be a BuildableArray"),
        (lambda: flags(moves=[(2000, 2000)]), "may not exceed"),
        (lambda: flags(moves=(3, 6)), "must list"),
        (lambda: flags(moves=[(0, 6)]), "at least 1"),
        (lambda: flags(build=None), "must be a function"),
        (lambda: flags(build=lambda choices: choices), "of shape"),
    ],
)
def test_what_cannot_be_built_is_explained(space, message):
    with pytest.raises(currl.CurrlError, match=message):
        currl.make_teacher("paired", space()).ask()
