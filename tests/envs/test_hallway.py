import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import DQN, HerReplayBuffer

import currl
from currl.envs.hallway import LEFT, RIGHT, STOP, BatchedHallway


def start(cell, goal, **kwargs):
    env = gymnasium.make("currl/Hallway-v0", **kwargs)
    return env, env.reset(seed=0, options={"task": {"start": cell, "goal": goal}})[0]


def test_gymnasium_accepts_it():
    check_env(gymnasium.make("currl/Hallway-v0").unwrapped)


def test_only_stopping_on_the_goal_pays():
    env, _ = start(3, 4)
    results = [env.step(action) for action in (RIGHT, RIGHT, LEFT, STOP)]
    assert [result[0]["observation"].argmax() for result in results] == [4, 5, 4, 4]
    assert [result[1:3] for result in results] == [(0, False)] * 3 + [(1, True)]
    assert results[-1][4] == {"is_success": True}
    assert start(3, 4)[0].step(STOP)[1:] == (0, True, False, {"is_success": False})


@pytest.mark.parametrize(("cell", "action"), [(0, LEFT), (24, RIGHT)])
def test_the_ends_block_and_time_runs_out_after_30_steps(cell, action):
    env, _ = start(cell, cell)
    results = [env.step(action) for _ in range(30)]
    assert [result[3] for result in results] == [False] * 29 + [True]
    assert results[-1][0]["observation"].argmax() == cell and results[-1][4] == {"is_success": False}


def test_rows_play_as_single_environments_and_compute_reward_gives_their_rewards():
    rng, batch = np.random.default_rng(0), BatchedHallway(40, length=3)
    tasks = batch.task_space.sample(40, rng)
    batch.reset(np.arange(40), tasks)
    singles = [start(task["start"], task["goal"], length=3)[0] for task in tasks]
    for actions in (*rng.integers(2, size=(3, 40)), rng.integers(3, size=40)):
        rewards, terminated, _ = batch.step(actions)
        seen = batch.observations
        assert (batch.compute_reward(seen["achieved_goal"], seen["desired_goal"], None) == rewards).all()
        for row, env in enumerate(singles):
            observation, *outcome = env.step(actions[row])[:3]
            assert outcome == [rewards[row], terminated[row]]
            assert all((observation[key] == seen[key][row]).all() for key in seen)
    assert 0 < rewards.sum() < terminated.sum()


@pytest.mark.parametrize("batched", [False, True])
def test_hindsight_relabels_its_episodes(batched):
    env = gymnasium.make("currl/Hallway-v0")
    if batched:
        env = currl.make_vec_env(
            "currl/Hallway-v0", currl.make_teacher("uniform", env.unwrapped.task_space, 0), 2
        )
    options = {"replay_buffer_class": HerReplayBuffer, "buffer_size": 1000, "learning_starts": 180}
    buffer = DQN("MultiInputPolicy", env, seed=0, **options).learn(200).replay_buffer
    assert buffer.sample(500).rewards.mean() > 0.3 > 5 * buffer.rewards[:200].mean()


def test_the_picture_shows_the_agent_and_the_goal():
    picture = start(2, 20, render_mode="rgb_array")[0].render()
    middles = picture[12, 12::24]
    assert picture.shape == (24, 600, 3) and middles[2, 0] > middles[2, 1] and middles[20, 1] > middles[20, 0]


def test_bad_input_is_refused():
    batch, rows = BatchedHallway(1), np.zeros(1, np.int64)
    cells = currl.Int(0, 24)
    for space, message in (
        (currl.TaskSpace(start=cells, goal=currl.Int(0, 25)), "between 0 and 24"),
        (currl.TaskSpace(start=cells, goal=currl.Choice([3, -1])), "between 0 and 24"),
        (currl.TaskSpace(start=cells, goal=currl.Float(0, 24)), "Int or a Choice"),
        (currl.TaskSpace(goal=cells), "a start and a goal"),
    ):
        with pytest.raises(currl.CurrlError, match=message):
            batch.reset(rows, space.sample(1, 0))
    with pytest.raises(currl.CurrlError, match="between 0 and 2"):
        batch.step(np.array([3]))
    with pytest.raises(currl.CurrlError, match="length"):
        BatchedHallway(1, length=1)
