import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import currl
from currl.envs.room import room_views

RIGHT, STAY = 7, 4


@pytest.mark.parametrize("observation", ["position", "pixels"])
def test_it_is_a_gymnasium_environment(observation):
    check_env(gymnasium.make("currl/Room-v0", observation=observation).unwrapped)


@pytest.mark.parametrize(
    ("reward", "expected"), [("distance", [-0.05, -0.025, 0, -0.025, -0.025]), ("sparse", [0, 0, 0.1, 0, 0])]
)
def test_a_walk_past_the_goal_ends_at_the_wall(reward, expected):
    env = gymnasium.make("currl/Room-v0", reward=reward, size=4, horizon=5)
    env.reset(options={"task": {"x": 0.75, "y": 0.0}})
    seen, rewards, terminated, truncated, infos = zip(*(env.step(RIGHT) for _ in range(5)), strict=True)
    assert [each[0] for each in seen] == [0.25, 0.5, 0.75, 1, 1] and rewards == pytest.approx(expected)
    assert not any(terminated) and truncated.index(True) == 4 and infos[-1] == {"is_success": False}
    env.reset(options={"task": {"x": 0.75, "y": 0.0}})
    assert [env.step(action)[4] for action in (RIGHT, RIGHT, RIGHT, STAY, STAY)][-1] == {"is_success": True}


def test_pixels_tell_every_cell_apart_and_hide_the_goal():
    assert len(np.unique(room_views(16, "pixels").reshape(33 * 33, -1), axis=0)) == 33 * 33
    env = gymnasium.make("currl/Room-v0", observation="pixels")
    first, second = (env.reset(options={"task": {"x": x, "y": 0.0}})[0] for x in (0.0, 0.8))
    assert first.shape == (8, 8, 3) and np.array_equal(first, second)


def test_bad_input_is_refused():
    with pytest.raises(currl.CurrlError, match="pixels"):
        gymnasium.make("currl/Room-v0", observation="pixel")
    env = gymnasium.make("currl/Room-v0").unwrapped
    env.reset()
    with pytest.raises(currl.CurrlError, match="0 to 8"):
        env.step(-1)
