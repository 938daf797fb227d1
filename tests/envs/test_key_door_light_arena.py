import numpy as np
import pytest

from currl.envs import key_door_light_kernels as kernels
from currl.envs.key_door_light import BatchedKeyDoorLight
from currl.envs.key_door_light_arena import KeyDoorLightArena
from currl.envs.key_door_light_kernels import DOWN, LEFT, RIGHT, TOGGLE, UP

ROW = np.zeros(1, np.int64)
SPACE = BatchedKeyDoorLight.task_space


def state(x, y, lit, is_open):
    """Size 5, with the wall at x = 2: the light switch at (0, 0), the key at (1, 0), the door at (2, 0)."""
    return np.array([[x, y, 0, 0, 1, 0, 2, 0, 4, 4, 5, 0, lit, is_open, 0]], np.int32)


def posed(start, goal, clock=0):
    arena = KeyDoorLightArena(BatchedKeyDoorLight(1), 40)
    arena.pose(ROW, start, goal, np.array([clock]))
    return arena


def goals_met(arena, actions):
    return [arena.step(ROW, np.array([action]))[3].item() for action in actions]


def test_ordinary_episodes_are_the_environments_own_with_an_empty_goal():
    rng, rows = np.random.default_rng(0), np.arange(64)
    plain, arena = BatchedKeyDoorLight(64), KeyDoorLightArena(BatchedKeyDoorLight(64), None)
    arena.pose(
        rows, state(0, 0, 1, 1).repeat(64, 0), state(1, 1, 0, 0).repeat(64, 0), rows
    )  # must leave no trace
    plain.seed(3), arena.seed(3)
    ended, endings = rows, np.zeros(2)
    for _ in range(70):
        tasks = SPACE.from_codes(np.c_[np.full(len(ended), 5), rng.integers(2, size=(len(ended), 2))])
        plain.reset(ended, tasks), arena.reset(ended, tasks)
        actions = rng.integers(5, size=64)
        expected = plain.step(actions)
        assert np.array_equal(expected, arena.step(rows, actions)[:3])
        assert np.array_equal(arena.observations, np.pad(plain.observations, [(0, 0), (0, 2)]))
        ended, endings = np.flatnonzero(expected[1] | expected[2]), endings + np.sum(expected[1:], axis=1)
    assert endings.all()


def test_a_goal_needs_its_cell_its_light_and_its_door():
    arena = posed(state(0, 1, lit=0, is_open=0), state(1, 1, lit=1, is_open=1))
    in_the_dark, lit_but_closed = [RIGHT, LEFT], [UP, TOGGLE, DOWN, RIGHT]
    assert goals_met(arena, [*in_the_dark, *lit_but_closed, UP, TOGGLE, DOWN]) == [False] * 8 + [True]


def test_the_door_does_not_count_in_the_dark():
    assert goals_met(posed(state(0, 1, 0, is_open=0), state(1, 1, 0, is_open=1)), [RIGHT]) == [True]
    starts = np.concatenate(
        [state(0, 1, lit, 0) for lit in (0, 1, 1)] + [state(0, 1, 1, 1), state(0, 2, 1, 1)]
    )
    goals = np.concatenate([state(0, 1, lit, 1) for lit in (0, 1, 0, 1, 1)])
    assert posed(starts, goals).already_won(starts, goals).tolist() == [True, False, False, True, False]


@pytest.mark.parametrize(
    ("lit", "goal", "seen"),
    [
        (1, state(1, 4, 1, 0), [1, 1, 0.2, 0.6, 1, 0, 0.25, 0, 1]),
        (0, state(1, 4, 1, 1), [0, 0, 0, 0, 0, 0, 0.25, 0, 0]),  # a lit goal is hidden, as the flag is
        (0, state(1, 4, 0, 0), [1, 1, 0.2, 0.6, 0, 0, 0.25, 1, 0]),
    ],
)
def test_the_goal_stands_in_for_the_flag(lit, goal, seen):
    assert posed(state(0, 1, lit, 0), goal, clock=10).observations[0, 12:] == pytest.approx(seen)


def test_each_object_counts_once():
    arena, counts = posed(state(0, 0, 0, 0), state(4, 4, 1, 1)), []
    for action in (RIGHT, TOGGLE, LEFT, TOGGLE, TOGGLE, TOGGLE, RIGHT, RIGHT, TOGGLE, RIGHT):
        goals_met(arena, [action])
        counts.append(arena.touched(ROW).item())
    assert counts == [0, 0, 0, 1, 1, 1, 1, 1, 2, 3]


def test_alice_starts_beyond_the_wall_only_if_the_door_is_open():
    arena, rows = KeyDoorLightArena(BatchedKeyDoorLight(200), None), np.arange(200)
    arena.seed(0)
    arena.reset(rows, SPACE.from_codes(np.c_[np.full(200, 9), rows % 2, np.zeros(200)]))
    states = arena.openings(rows)
    axis = states[:, kernels.WALL_AXIS]
    agent, key, wall = (states[rows, item + axis] for item in (kernels.AGENT, kernels.KEY, kernels.DOOR))
    beyond = (agent < wall) != (key < wall)
    assert 0.3 < beyond[::2].mean() < 0.7 and not beyond[1::2].any()
