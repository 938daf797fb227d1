import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as gymnasium_check
from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common.env_checker import check_env as sb3_check
from stable_baselines3.common.vec_env import DummyVecEnv

import currl
from currl.envs import point_worlds
from currl.envs.point import BatchedPointMass, BatchedPointMaze

MAZE, MASS = "currl/PointMaze-v0", "currl/PointMass-v0"
FORMS = [
    (MAZE, {}),
    (MAZE, {"layout": "spiral", "vary": "start"}),
    (MASS, {"dimensions": 6}),
    (MASS, {"dimensions": 3, "vary": "both"}),
]


def begin(env_id, task, **kwargs):
    env = gymnasium.make(env_id, **kwargs).unwrapped
    return env, env.reset(seed=0, options={"task": task})[0]


def push(env, action, steps):
    return [env.step(np.array(action, np.float32)) for _ in range(steps)][-1]


@pytest.mark.parametrize(("env_id", "kwargs"), FORMS)
def test_gymnasium_and_sb3_accept_it_without_a_warning(env_id, kwargs):
    env = gymnasium.make(env_id, render_mode="rgb_array", **kwargs).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        gymnasium_check(env)
        sb3_check(env)


def test_the_mass_follows_the_papers_equations():
    env, _ = begin(MASS, {"goal": [5] * 4}, dimensions=4)
    position, velocity, limit = np.zeros(4), np.zeros(4), np.array([1, 5, 0.3, 0.3])
    actions = np.random.default_rng(0).normal([0.3, -1.5, 0, 0.2], 0.7, (200, 4)).astype(np.float32)
    for step, action in enumerate(actions, 1):
        velocity = np.clip(velocity + 0.02 * np.clip(2 * action, -2, 2), -5, 5)
        position = np.clip(position + 0.02 * velocity, -limit, limit)
        seen, reward, terminated, truncated, _ = env.step(action)
        assert seen["observation"] == pytest.approx([*position, *velocity], abs=1e-5)
        assert (reward, terminated, truncated) == (0, False, step == 200)
    assert (position[1], velocity[1]) == (-5, -5)


@pytest.mark.parametrize(("dimensions", "reach"), [(2, 0.3), (6, 0.3 * 3**0.5)])
def test_the_only_reward_is_within_reach_of_the_goal(dimensions, reach):
    for distance, arrives in ((reach - 0.01, True), (reach + 0.01, False)):
        env, _ = begin(MASS, {"goal": [0, distance] + [0] * (dimensions - 2)}, dimensions=dimensions)
        seen, reward, terminated, _, info = push(env, [0] * dimensions, 1)
        assert reward == terminated == info.get("is_success", False) == arrives
        assert env.compute_reward(seen["achieved_goal"], seen["desired_goal"], info) == arrives


def test_the_ball_accelerates_by_force_over_mass_and_walls_stop_it():
    env, _ = begin(MAZE, {"goal": [0, 4]})
    assert push(env, [1, 0], 10)[0]["observation"][2] == pytest.approx(10 * 0.02 * 2 / 0.41888, rel=1e-4)
    assert push(env, [1, 0], 100)[0]["observation"] == pytest.approx([4.9, 0, 0, 0], abs=1e-3)
    # Pressed against the wall as hard as it is pushed along it, a friction of 1 holds it.
    assert push(env, [1, 1], 20)[0]["achieved_goal"] == pytest.approx([4.9, 0], abs=1e-3)
    assert push(env, [0.2, 1], 20)[0]["achieved_goal"][1] > 0.25


@pytest.mark.parametrize(("layout", "cells", "horizon"), [("u", 7, 200), ("spiral", 17, 500)])
def test_no_ball_enters_a_wall(layout, cells, horizon):
    batch, rng = BatchedPointMaze(200, layout, "both"), np.random.default_rng(0)
    tasks = batch.task_space.sample(200, rng)
    tasks.codes[:, 2:] = batch.world.goal_range[0]
    batch.reset(np.arange(200), tasks)
    corners = 0.0999 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    for step in range(horizon):
        actions = rng.normal(0, 2, (200, 2)) if step % 50 == 0 else actions  # noqa: F821
        before = batch.observations["achieved_goal"].copy()
        truncated = batch.step(actions)[2]
        assert np.abs(batch.observations["achieved_goal"] - before).max() < 0.25
        assert batch.world.is_free(batch.observations["achieved_goal"][:, None] + corners).all()
        assert (truncated == (step == horizon - 1)).all()
    assert len(batch.world.feasible_points) == 16 * cells


def test_the_far_end_of_the_u_can_be_reached_in_time_but_not_in_a_straight_line():
    env, seen = begin(MAZE, {"goal": [-0.75, 4]})
    for waypoint, passed in (([4.2, 0], 2.9), ([4, 5], 3.1), ([-2, 4], None)):
        axis, done = int(waypoint[1] == 5), False
        while not done and (passed is None or seen["achieved_goal"][axis] < passed):
            action = 3 * (waypoint - seen["achieved_goal"]) - 1.2 * seen["observation"][2:]
            seen, reward, *ends, _ = env.step(action)
            done = any(ends)
    assert reward == 1
    env, _ = begin(MAZE, {"goal": [0, 4]})
    assert push(env, [0, 1], 200)[1:4] == (0, False, True)


def test_the_target_is_the_feasible_part_of_a_mostly_infeasible_box():
    batch = BatchedPointMass(1, 6)
    target = currl.make_teacher("target", batch.task_space, seed=0, target=batch.target).ask(2000)["goal"]
    assert batch.world.is_free(target).all()
    assert np.ptp(target, axis=0) == pytest.approx([2, 10, 0.6, 0.6, 0.6, 0.6], rel=0.11)
    assert not batch.world.is_free(batch.task_space.sample(2000, 0)["goal"]).any()


def test_a_start_is_kept_where_the_ball_fits_and_moved_out_of_a_wall():
    for start, begins in (([1, 0.2], [1, 0.2]), ([1, 1.5], [1, 0.9]), ([2.5, 2], [3.1, 2])):
        _, seen = begin(MAZE, {"start": start}, vary="start")
        assert seen["observation"] == pytest.approx([*begins, 0, 0], abs=1e-4)
        assert seen["desired_goal"].tolist() == [0, 4]


def test_a_walk_is_what_the_environment_does_under_those_actions():
    ends = point_worlds.maze("u").walk(np.array([[4.8, 0.0]]), 50, np.random.default_rng(3))
    env, _ = begin(MAZE, {"start": [4.8, 0]}, vary="start")
    for action in np.random.default_rng(3).standard_normal((50, 2), np.float32):
        seen = env.step(action)[0]
    assert ends[0] == pytest.approx(seen["achieved_goal"], abs=1e-5)


def test_batched_and_single_forms_play_alike():
    space = gymnasium.make(MAZE).unwrapped.task_space
    batched, single = (
        currl.make_vec_env(
            MAZE, currl.make_teacher("target", space, target={"goal": [1, 0]}), 2, vec_env_cls=cls
        )
        for cls in (None, DummyVecEnv)
    )
    batched.reset(), single.reset()
    total = 0
    for actions in np.random.default_rng(0).normal([0.5, 0], 0.5, (120, 2, 2)).astype(np.float32):
        ours, theirs = batched.step(actions), single.step(actions)
        np.testing.assert_equal(ours[:3], (dict(theirs[0]), *theirs[1:3]))
        total += ours[1].sum()
    assert total >= 2


@pytest.mark.parametrize("vec_env_cls", [None, DummyVecEnv])
def test_hindsight_finds_rewards_where_no_goal_was_reached(vec_env_cls):
    space = gymnasium.make(MASS).unwrapped.task_space
    teacher = currl.make_teacher("target", space, target={"goal": [5, 5]})
    env = currl.make_vec_env(MASS, teacher, 2, seed=0, vec_env_cls=vec_env_cls)
    options = {"learning_starts": 404, "buffer_size": 1000, "policy_kwargs": {"net_arch": [8]}}
    model = SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, seed=0, **options).learn(410)
    assert not model.replay_buffer.rewards.any()
    assert 0.1 < model.replay_buffer.sample(256).rewards.mean() <= 0.8


def test_the_picture_shows_the_ball_and_the_goal_where_they_are():
    env, _ = begin(MAZE, {"goal": [4, 4]}, render_mode="rgb_array")
    picture = env.render()  # 24 pixels a unit, from (−3, 7) at the top left
    assert picture[168, 72].tolist() == [220, 60, 60] and picture[72, 168].tolist() == [50, 170, 90]
    assert picture[120, 72].max() < 100 < picture[120, 168].min()


@pytest.mark.parametrize(
    ("env_id", "kwargs", "message"),
    [
        (MAZE, {"layout": "spirl"}, "Did you mean 'spiral'"),
        (MAZE, {"vary": "starts"}, "Did you mean 'start'"),
        (MASS, {"dimensions": 7}, "between 2 and 6"),
    ],
)
def test_bad_arguments_are_named(env_id, kwargs, message):
    with pytest.raises(currl.CurrlError, match=message):
        gymnasium.make(env_id, **kwargs)


def test_bad_actions_and_tasks_are_refused_and_change_nothing():
    batch = BatchedPointMass(2, 3)
    for actions in (np.ones((2, 2)), [[1, 1, 1], [0, np.nan, 0]]):
        with pytest.raises(currl.CurrlError, match="2 actions of 3 numbers"):
            batch.step(actions)
    with pytest.raises(currl.CurrlError, match="same env_kwargs"):
        batch.reset(np.arange(2), BatchedPointMass(1, 2).task_space.sample(2, 0))
    assert not batch.states.any()
