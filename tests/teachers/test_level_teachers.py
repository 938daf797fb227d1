import gymnasium
import numpy as np
import pytest
import stable_baselines3

import currl
from currl.agents import PPO
from currl.teachers.level_buffer import LevelBuffer

LEVELS = currl.TaskSpace(level=currl.Array(4, 0, 1000, np.int64, mutate=lambda values, rng: values // 2))
NUMBERED = currl.TaskSpace(level=currl.Index(1000))


def filled(priorities, capacity, temperature=1.0, staleness=0.0):
    buffer = LevelBuffer(1, capacity, temperature, staleness)
    offer(buffer, range(len(priorities)), priorities)
    return buffer


def offer(buffer, levels, priorities):
    buffer.offer(NUMBERED.from_codes(np.c_[levels]), np.array(priorities, float), np.zeros(len(levels)))


def draw(buffer, rng):
    tasks = NUMBERED.from_codes([[0]])
    buffer.replay(tasks, 1, rng)
    return tasks[0]["level"]


def test_draws_follow_the_formula():
    # Ranks 3, 1, 2 at β = ½ weigh 1/9, 1 and 1/4. The ages are 2, 1 and 0.
    expected = 0.6 * np.array([4, 36, 9]) / 49 + 0.4 * np.array([2, 1, 0]) / 3
    rng = np.random.default_rng(0)
    draws = [draw(filled([0.1, 5.0, 2.0], 3, 0.5, 0.4), rng) for _ in range(3000)]
    assert np.bincount(draws) / 3000 == pytest.approx(expected, abs=0.025)


def test_a_draw_makes_a_level_fresh():
    buffer, rng = filled([1, 2], 2, staleness=1), np.random.default_rng(0)
    assert [draw(buffer, rng) for _ in range(4)] == [0, 1, 0, 1]


def test_a_full_buffer_takes_only_better_levels_and_never_a_duplicate():
    buffer = filled([3, 1, 2, 0.5, 1.5], 3)
    assert buffer.codes[:, 0].tolist() == [0, 4, 2]
    offer(buffer, [0], [-1])
    assert (buffer.size, buffer.priorities.tolist()) == (3, [-1, 1.5, 2])


def test_max_mc_is_the_best_return_so_far_less_the_mean_value():
    teacher = currl.make_teacher("plr", currl.TaskSpace(seed=currl.Index(5)), priority="max_mc")
    for episode_return, value in ((0.9, 0.1), (0.2, 0.5)):
        teacher.tell([{"seed": 3}], [0], mean_value=[value], **{"return": [episode_return]})
    assert teacher.metrics()["mean_priority"] == pytest.approx(0.9 - 0.5)


def test_on_few_levels_replay_takes_the_share_that_has_been_seen():
    teacher = currl.make_teacher("plr", currl.TaskSpace(seed=currl.Index(100)), seed=0, staleness=0)
    teacher.tell([{"seed": seed} for seed in range(30)], np.zeros(30), value_loss=np.arange(30))
    seeds = teacher.ask(4000)["seed"]
    assert np.mean(seeds < 30) == pytest.approx(0.3, abs=0.03)
    assert np.mean(seeds[seeds < 30] == 29) == pytest.approx(0.87, abs=0.04)


def play(teacher, rounds, priority_of):
    played = []
    for _ in range(rounds):
        played.append(tasks := teacher.ask(16))
        teacher.tell(tasks, np.zeros(16), positive_value_loss=priority_of(tasks["level"]))
    return currl.Tasks.concatenate(played)


def test_robust_plr_trains_only_on_levels_that_it_has_scored():
    tasks = play(currl.make_teacher("robust-plr", LEVELS, seed=0, capacity=64), 20, lambda level: level[:, 0])
    _, first_plays = np.unique(tasks.codes, axis=0, return_index=True)
    assert np.flatnonzero(~tasks.train).tolist() == sorted(first_plays)
    assert not tasks.train[:32].any() and tasks.train[32:].mean() == pytest.approx(0.5, abs=0.1)


def test_accel_reaches_levels_that_the_generator_hardly_ever_makes():
    def smallest(name):
        tasks = play(
            currl.make_teacher(name, LEVELS, seed=0, capacity=16), 40, lambda level: -level.sum(axis=1)
        )
        return tasks["level"][tasks.train].sum(axis=1).min()

    assert smallest("accel") < 10 < smallest("robust-plr")
    with pytest.raises(currl.CurrlError, match="mutate"):
        currl.make_teacher("accel", currl.TaskSpace(size=currl.Int(1, 9)))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (50, -200)])
def test_sfl_replays_levels_that_are_sometimes_solved(scale, offset):
    teacher = currl.make_teacher("sfl", currl.TaskSpace(x=currl.Float(0, 1)), seed=0)
    rng = np.random.default_rng(0)
    for _ in range(8):
        tasks = teacher.ask(1000)
        teacher.tell(tasks, offset + scale * (rng.random(1000) < (tasks["x"] - 0.4) / 0.2))
    assert np.mean(~tasks.train) == pytest.approx(0.3, abs=0.05)
    assert np.mean(abs(tasks["x"][tasks.train] - 0.5) < 0.1) == pytest.approx(0.5 + 0.5 * 0.2, abs=0.06)


class HiddenPrize(gymnasium.Env):
    """Every tenth seed charges a fee and then pays a prize, which nothing foretells."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.rewards = [5.0, -5.0] if seed % 10 == 0 else [0.0, 0.0]
        return 0, {}

    def step(self, action):
        return 0, self.rewards.pop(), not self.rewards, False, {}


@pytest.mark.parametrize("learner", [stable_baselines3.PPO, PPO])
@pytest.mark.parametrize("name", ["plr", "robust-plr"])
def test_it_finds_the_surprising_seeds_of_an_outside_environment(name, learner):
    teacher = currl.make_teacher(name, currl.TaskSpace(seed=currl.Index(40)), seed=0)
    env = currl.make_vec_env(HiddenPrize, teacher, n_envs=8, apply="seed", seed=0)
    learner("MlpPolicy", env, n_steps=8, n_epochs=1, seed=0).learn(512, currl.TeacherCallback())
    assert np.mean(teacher.ask(500)["seed"] % 10 == 0) > 0.6
