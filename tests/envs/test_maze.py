import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.ndimage import label

import currl
from currl.envs.maze import FORWARD, LEFT, RIGHT, BatchedMaze
from currl.envs.maze_levels import (
    AGENT,
    GOAL,
    WALL,
    edited_levels,
    level_text,
    random_levels,
    read_level,
    validation_levels,
)

SMALL = [">.#", "#.G"]


def started(rows=SMALL, **options):
    env = gymnasium.make("currl/Maze-v0", **options)
    return env, env.reset(options={"task": {"level": read_level(rows)}})[0]


def view(observation):
    """As the agent sees it: far rows first."""
    kinds = (observation["image"][..., 0].T * 10).round()
    return ["".join({1: ".", 2: "#", 8: "G"}[kind] for kind in row) for row in kinds]


@pytest.mark.parametrize("compact", [False, True])
def test_it_passes_gymnasiums_checker(compact):
    check_env(gymnasium.make("currl/Maze-v0", render_mode="rgb_array", compact=compact).unwrapped)


def test_the_compact_form_holds_the_same_view_and_the_last_action():
    rng = np.random.default_rng(0)
    full, compact = batches = BatchedMaze(64, actions=3), BatchedMaze(64, actions=3, compact=True)
    last_actions, rows = np.zeros((64, 3)), np.arange(64)
    for _ in range(30):
        tasks, actions = full.task_space.sample(len(rows), rng), rng.integers(3, size=64)
        for batch in batches:
            batch.reset(rows, tasks)
        last_actions[rows] = 0
        kinds = (10 * full.observations["image"][..., 0]).round().reshape(64, 25)
        expected = np.hstack([(kinds == 2) - 0.5, 2 * (kinds == 8), last_actions])
        assert np.array_equal(compact.observations, expected)
        assert np.array_equal(full.step(actions), compact.step(actions))
        last_actions, rows = np.eye(3)[actions], rng.permutation(64)[:5]


def test_the_view_turns_with_the_agent_and_sees_through_walls():
    env, observation = started()
    assert view(observation) == ["#####", "#####", "###G#", "##..#", "##.##"]
    observation = env.step(RIGHT)[0]
    assert observation["heading"] == 1 and view(observation) == ["#####", "#####", "#####", "G.###", "#..##"]


def test_walls_block_and_the_goal_pays_for_speed():
    env, _ = started(render_mode="ansi")
    results = [env.step(action)[1:4] for action in (FORWARD, FORWARD, 5, RIGHT, FORWARD, LEFT)]
    assert set(results) == {(0, False, False)} and [row[:3] for row in env.render().split()[:2]] == [
        "..#",
        "#>G",
    ]
    _, reward, terminated, _, info = env.step(FORWARD)
    assert (reward, terminated, info) == (pytest.approx(1 - 0.9 * 7 / 250), True, {"is_success": True})


def test_time_runs_out_for_good_at_250_steps():
    env, _ = started()
    assert [env.step(LEFT)[2:4] for _ in range(250)] == [(False, False)] * 249 + [(True, False)]


@pytest.mark.parametrize(
    "make", [random_levels, validation_levels, lambda n, rng: edited_levels(random_levels(n, rng), rng)]
)
def test_every_level_has_one_agent_and_one_goal(make):
    levels = make(200, np.random.default_rng(0))
    assert ((levels == GOAL).sum(axis=(1, 2)) == 1).all() and ((levels >= AGENT).sum(axis=(1, 2)) == 1).all()
    assert np.array_equal(read_level(level_text(levels[0])), levels[0])


def test_walls_are_drawn_with_replacement_and_edits_are_few():
    rng = np.random.default_rng(0)
    levels = random_levels(1000, rng)
    assert (levels == WALL).sum() / 1000 == pytest.approx(169 * (1 - (168 / 169) ** 60), abs=0.3)
    changes = (edited_levels(levels, rng) != levels).sum(axis=(1, 2))
    assert 2 < changes.mean() < 4 and changes.max() <= 10


def test_validation_mazes_are_connected_and_the_perfect_ones_have_no_loop():
    levels = validation_levels(40, np.random.default_rng(0))
    assert [label(level != WALL)[1] for level in levels] == [1] * 40
    assert [(level != WALL).sum() for level in levels[::2]] == [49 + 48] * 20


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (">G", "list of rows"),
        ([">x", ".G"], "holds"),
        ([">.", ".."], "exactly one G"),
        ([">G", "."], "one length"),
        ([">G" + "." * 12], "at most 13"),
        ([], "exactly one G"),
    ],
)
def test_a_bad_layout_is_explained(rows, message):
    with pytest.raises(currl.CurrlError, match=message):
        read_level(rows)


def test_bad_levels_and_actions_are_refused():
    batch = BatchedMaze(1, actions=3)
    with pytest.raises(currl.CurrlError, match="one goal and one agent"):
        batch.reset(np.arange(1), batch.task_space.from_codes(np.zeros((1, 169))))
    for action in (-1, 3):
        with pytest.raises(currl.CurrlError, match="from 0 to 2"):
            batch.step([action])


@pytest.mark.parametrize("teacher", ["accel", "sfl"])
def test_a_level_teacher_resumes_exactly_and_eval_takes_layouts(tmp_path, teacher):
    from small_runs import assert_same_state, final_state

    settings = {
        "teacher": teacher,
        "teacher_options": {"accel": {"capacity": 16}, "sfl": {"candidates": 4, "keep": 2}},
        "learner_options": {
            "n_envs": 32,
            "n_steps": 128,
            "final_learning_rate": None,  # or the rate would depend on the run's length
            "policy_kwargs": {"lstm_hidden_size": 16},
        },
        "eval_episodes": 200,
    }
    currl.train("maze", steps=24_576, out=tmp_path / "whole", **settings)
    currl.train("maze", steps=12_288, out=tmp_path / "halves", **settings)
    currl.resume(tmp_path / "halves", steps=24_576)
    assert_same_state(final_state(tmp_path / "whole"), final_state(tmp_path / "halves"))
    result = currl.evaluate(tmp_path / "whole", tasks={"open": ["", " >g "], "shut": [">#G"]}, episodes=5)
    assert [(each["task"], each["score"]) for each in result["tasks"]] == [("open", 1), ("shut", 0)]
