"""Key-door-light's rules, by hand."""

import itertools
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_env_for_sb3

import currl
from currl import CurrlError
from currl.envs import key_door_light_kernels as rules
from currl.envs.key_door_light import BatchedKeyDoorLight
from currl.envs.key_door_light_kernels import DOWN, LEFT, RIGHT, TOGGLE, UP

ID = "currl/KeyDoorLight-v0"
SPACE = BatchedKeyDoorLight.task_space
LIT, OPEN, TIME = 16, 17, 18  # places in an observation
PICTURE = """\
AL#..
K.#..
..DF.
..#..
..#..
light off"""


@pytest.fixture
def env():
    """The layout of PICTURE, in the dark."""
    env = gymnasium.make(ID, render_mode="ansi").unwrapped
    env.reset(seed=0, options={"task": {"size": 5, "door": True, "dark": True}})
    places = {
        rules.AGENT: (0, 0),
        rules.LIGHT: (1, 0),
        rules.KEY: (0, 1),
        rules.DOOR: (2, 2),
        rules.FLAG: (3, 2),
    }
    for column, place in places.items():
        env.batch.states[0, column : column + 2] = place
    env.batch.states[0, rules.WALL_AXIS] = 0
    return env


def play(env, *actions):
    return [env.step(action) for action in actions][-1]


def position(env):
    return tuple(env.batch.states[0, rules.AGENT : rules.AGENT + 2].tolist())


def test_tasks_and_target():
    env = gymnasium.make(ID).unwrapped
    flag = currl.Choice([False, True])
    assert env.task_space == currl.TaskSpace(size=currl.Int(5, 60), door=flag, dark=flag)
    assert env.target == {"size": 60, "door": True, "dark": True}
    assert env.reset(seed=0)[0][[LIT, OPEN]].tolist() == [0, 0]
    assert env.batch.cells(0).shape == (60, 60)
    assert env.action_space.n == 5


def test_in_the_dark_only_the_light_switch_is_seen(env):
    assert play(env, DOWN)[0].tolist() == pytest.approx([1, -1, 0.2, -0.2, *[0] * 12, 0, 0, 1 / 30])


def test_in_the_light_every_offset_is_seen(env):
    light, key, door, flag = [0, 0, 0, 0], [-1, 1, -0.2, 0.2], [1, 1, 0.2, 0.4], [1, 1, 0.4, 0.4]
    assert play(env, RIGHT, TOGGLE)[0].tolist() == pytest.approx([*light, *key, *door, *flag, 1, 0, 2 / 30])
    assert play(env, TOGGLE)[0][LIT] == 0


def test_the_key_works_only_in_the_light_and_also_closes_the_door(env):
    assert play(env, DOWN, TOGGLE, UP, RIGHT, TOGGLE)[0][[LIT, OPEN]].tolist() == [1, 0]
    assert play(env, DOWN, TOGGLE)[0][[LIT, OPEN]].tolist() == [1, 0]  # on no switch
    assert play(env, LEFT, TOGGLE)[0][OPEN] == 1
    assert play(env, TOGGLE)[0][OPEN] == 0


def test_edges_the_wall_and_the_closed_door_block(env):
    play(env, UP, LEFT)
    assert position(env) == (0, 0)
    play(env, RIGHT, RIGHT)
    assert position(env) == (1, 0)
    play(env, DOWN, DOWN, RIGHT)
    assert position(env) == (1, 2)
    play(env, DOWN, DOWN, DOWN)
    assert position(env) == (1, 4)


def test_the_only_reward_is_one_at_the_flag(env):
    results = [
        env.step(action) for action in (RIGHT, TOGGLE, DOWN, LEFT, TOGGLE, DOWN, RIGHT, RIGHT, UP, RIGHT)
    ]
    assert [result[1:] for result in results] == [(0, False, False, {})] * 9 + [
        (1, True, False, {"is_success": True})
    ]


@pytest.mark.parametrize("size", [5, 17, 60])
def test_the_horizon_is_six_times_the_size(size):
    env = gymnasium.make(ID, size=size)
    env.reset(seed=0)
    results = [env.step(TOGGLE) for _ in range(6 * size)]
    assert not any(result[3] for result in results[:-1])
    assert results[-1][1:] == (0, False, True, {"is_success": False})
    assert results[-1][0][TIME] == 1


def test_text_and_picture(env):
    assert env.render() == PICTURE
    env.render_mode = "rgb_array"
    dark = env.render()
    play(env, RIGHT, TOGGLE)
    lit = env.render()
    assert lit.shape == (480, 480, 3) and lit.dtype == np.uint8
    cells = lit[48::96, 48::96]
    assert len({tuple(cells[y, x]) for x, y in [(0, 0), (1, 0), (0, 1), (2, 0), (2, 2), (3, 2)]}) == 6
    assert cells[0, 1].argmax() == 0 and cells[2, 3].argmax() == 1  # a red agent and a green flag
    assert dark.mean() < lit.mean() / 2


@pytest.mark.parametrize("checker", [check_env, check_env_for_sb3])
def test_the_checkers_have_no_complaint(checker):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        checker(gymnasium.make(ID, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("task", [{"size": 4}, {"size": 61}, {"sise": 9}, {"door": "yes"}])
def test_a_bad_task_is_refused(env, task):
    with pytest.raises(CurrlError, match=r"size|door"):
        env.reset(options={"task": task})


def test_a_bad_action_is_refused(env):
    with pytest.raises(CurrlError, match="between 0 and 4"):
        env.step(5)


def every_task(repeats, sizes=range(5, 61)):
    codes = np.array(list(itertools.product(sizes, (0, 1), (0, 1)))).repeat(repeats, axis=0)
    batch = BatchedKeyDoorLight(len(codes))
    batch.seed(0)
    batch.reset(np.arange(len(codes)), SPACE.from_codes(codes))
    return batch, codes


def test_layouts():
    batch, codes = every_task(50)
    places = batch.states[:, :10].reshape(-1, 5, 2)  # agent, light, key, door, flag
    across = places[np.arange(len(places)), :, batch.states[:, rules.WALL_AXIS]]
    sides = np.sign(across - across[:, 3:4])
    assert (sides * sides[:, :1] == [1, 1, 1, 0, -1]).all()
    assert (places >= 0).all() and (places < codes[:, :1, None]).all()
    assert (np.diff(np.sort(places @ [1, 100]), axis=1) > 0).all()
    assert (batch.states[:, [rules.OPEN, rules.LIT]] == 1 - codes[:, 1:]).all()
    for coin in (sides[:, 0] > 0, batch.states[:, rules.WALL_AXIS]):
        assert coin.mean() == pytest.approx(0.5, abs=0.02)


def scripted_actions(states):
    """To the light switch, the key switch, the door and the flag in turn, by shortest paths."""
    rows, axis = np.arange(len(states)), states[:, rules.WALL_AXIS]
    agent, light, key, door, flag = states[:, :10].reshape(-1, 5, 2).transpose(1, 0, 2)
    before_door = np.sign(agent - door)[rows, axis] == -np.sign(flag - door)[rows, axis]
    stages = [states[:, rules.LIT] == 0, states[:, rules.OPEN] == 0, before_door]
    offset = np.select([stage[:, None] for stage in stages], [light, key, door], flag) - agent
    # Before the door, line up along the wall first. After it, leave the wall first.
    first = np.where(before_door, 1 - axis, axis)
    moved = np.where(offset[rows, first] != 0, first, 1 - first)
    moves = np.array([[LEFT, RIGHT], [UP, DOWN]])[moved, (offset[rows, moved] > 0).astype(int)]
    return np.where(offset.any(axis=1), moves, TOGGLE)


def shortest_solution(states):
    """In steps, with the door closed and the light off: four walks and two toggles."""
    return np.abs(np.diff(states[:, :10].reshape(-1, 5, 2), axis=1)).sum(axis=(1, 2)) + 2


def test_a_script_solves_every_task_in_time_and_by_the_shortest_way():
    batch, codes = every_task(25)
    shortest, hardest = shortest_solution(batch.states), codes[:, 1:].all(axis=1)
    solved_at, over = np.zeros(len(codes), int), np.zeros(len(codes), bool)
    while not over.all():
        _, terminated, truncated = batch.step(scripted_actions(batch.states))
        solved_at[terminated & ~over] = batch.states[terminated & ~over, rules.TIME]
        over |= terminated | truncated
    assert solved_at.all()
    assert (solved_at[hardest] == shortest[hardest]).all()


def test_the_horizon_leaves_room_in_200_000_layouts():
    batch, codes = every_task(1000, sizes=range(11, 61))
    assert (shortest_solution(batch.states) <= 6 * codes[:, 0]).all()


def test_single_environments_play_what_a_batch_plays():
    batch, codes = every_task(1, sizes=(5, 7))
    tasks, rng = SPACE.from_codes(codes), np.random.default_rng(0)
    singles = [gymnasium.make(ID) for _ in tasks]
    first = [env.reset(seed=row, options={"task": tasks[row]})[0] for row, env in enumerate(singles)]
    assert np.array_equal(first, batch.observations)
    successes = 0
    for actions in rng.integers(5, size=(300, len(tasks))):
        outcomes = np.transpose(batch.step(actions))
        for row, env in enumerate(singles):
            observation, *outcome, _ = env.step(actions[row])
            assert np.array_equal(observation, batch.observations[row]) and outcome == outcomes[row].tolist()
            successes += outcome[1]
            if any(outcome):
                env.reset(options={"task": tasks[row]})
                batch.reset(np.array([row]), tasks[[row]])
    assert successes > 0


def test_state_holds_the_episode_and_the_layouts_to_come():
    def future(env):
        return [env.step(action % 5)[0].tolist() for action in range(9)] + env.reset()[0].tolist()

    first, second = gymnasium.make(ID).unwrapped, gymnasium.make(ID).unwrapped
    first.reset(seed=0, options={"task": {"size": 9, "dark": False}})
    first.step(RIGHT)
    state = first.state_dict()
    expected = future(first)
    second.load_state_dict(state)
    assert future(second) == expected


def test_a_teacher_may_set_only_some_dimensions():
    teacher = currl.make_teacher(
        "uniform", currl.TaskSpace(dark=currl.Choice([True, False]), size=currl.Choice([7, 9])), 0
    )
    env = currl.make_vec_env(ID, teacher, 16, env_kwargs={"door": False})
    env.reset()
    states, tasks = env.batch.states, env.feed.playing
    assert (states[:, rules.SIZE] == tasks["size"]).all() and (states[:, rules.LIT] != tasks["dark"]).all()
    assert states[:, rules.OPEN].all()
    with pytest.raises(CurrlError, match="between 5 and 60"):
        currl.make_vec_env(ID, currl.make_teacher("uniform", currl.TaskSpace(size=currl.Int(5, 99))))
