import pickle
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import PPO

import currl
from currl.envs.point import BatchedPointMaze


class Line(gymnasium.Env):
    """Step along a line to its right end, from wherever the task says."""

    observation_space = gymnasium.spaces.Box(0, 100, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)
    steps_taken: ClassVar[list] = []
    key = "state"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = np.array(options["task"]["start"], np.float32), 0
        return self.place, {}

    def step(self, action):
        self.steps_taken.append(action)
        self.place, self.time = np.clip(self.place + 2 * int(action) - 1, 0, 100), self.time + 1
        arrived = bool(self.place[0] == 100)
        return self.place, float(arrived), arrived, self.time >= 10, {self.key: self.place}


def line_space(env=Line, shape=1):
    start = currl.Start(shape, 0, 100, goal=[100] * shape, walk=currl.RandomWalk(env), walk_steps=4)
    return currl.TaskSpace(start=start)


def test_starts_begin_at_the_goal_and_follow_the_frontier_away_from_it():
    teacher, rng = (
        currl.make_teacher("reverse", line_space(), seed=0, round_tasks=32),
        np.random.default_rng(0),
    )
    assert teacher.ask(96)["start"].min() >= 100 - 16
    for frontier in range(96, 58, -2):
        tasks = teacher.ask(96)
        teacher.tell(tasks, rng.random(96) < np.clip(0.5 + (tasks["start"][:, 0] - frontier) / 10, 0, 1))
    starts = teacher.ask(900)["start"]
    assert np.median(starts) == pytest.approx(62, abs=5)
    assert 0.1 < np.mean(starts > 80) < 1 / 3  # old starts are replayed


def test_it_walks_further_when_all_is_easy_and_returns_when_all_is_hard():
    teacher = currl.make_teacher("reverse", line_space(), seed=0, round_tasks=32)
    for _ in range(15):
        teacher.tell(teacher.ask(96), np.ones(96))
    assert teacher.seeds.mean() < 85
    teacher.tell(teacher.ask(96), np.zeros(96))
    assert np.median(teacher.seeds) == 100


def test_every_step_of_every_walk_is_counted():
    teacher = currl.make_teacher("reverse", line_space(), seed=0, target_share=0.3)
    Line.steps_taken.clear()
    teacher.ask(200)
    assert teacher.extra_steps == len(Line.steps_taken) > 0


def test_with_varied_goals_each_start_begins_beside_its_own_goal():
    batch = BatchedPointMaze(1, vary="both")
    tasks = currl.make_teacher("reverse", batch.task_space, seed=0, target=batch.target).ask(600)
    assert 0.1 < np.median(np.linalg.norm(tasks["start"] - tasks["goal"], axis=1)) < 1
    assert batch.world.is_free(tasks["start"]).all() and (np.ptp(tasks["goal"], axis=0) > 5).all()


def test_it_conforms_over_many_rounds_on_a_maze():
    batch = BatchedPointMaze(1, vary="start")
    currl.check_teacher("reverse", batch.task_space, target=batch.target, round_tasks=4, target_share=0.1)


def test_stock_sb3_trains_with_it_on_an_outside_environment():
    teacher = currl.make_teacher("reverse", line_space(), seed=0, round_tasks=8)
    env = currl.make_vec_env(Line, teacher, n_envs=8, seed=0)
    PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(1024, callback=currl.TeacherCallback())
    assert teacher.rounds >= 3 and len(teacher.replay.codes)


def test_a_space_that_has_walked_can_still_travel_to_a_worker():
    space = line_space(lambda: Line())
    space.mutate(space.sample(1, 0), np.random.default_rng(0))
    space["start"].walk.source = Line
    assert pickle.loads(pickle.dumps(space))["start"].walk._env is None


def test_an_environment_that_cannot_begin_in_a_state_is_told_what_to_add():
    with pytest.raises(currl.CurrlError, match=r"options\['task'\]\['start'\].*currl.Start\("):
        currl.make_teacher("reverse", currl.TaskSpace(gravity=currl.Float(5, 20)))
    with pytest.raises(currl.CurrlError, match=r"does not read \['start'\]"):
        currl.make_vec_env("CartPole-v1", currl.make_teacher("reverse", line_space("CartPole-v1")))

    class Silent(Line):
        key = "other"

    with pytest.raises(currl.CurrlError, match=r"Make step\(\) return it as info\['state'\]"):
        currl.make_teacher("reverse", line_space(Silent)).ask()


def test_a_start_needs_a_goal_and_a_walk_that_fit_it():
    def stay(states, steps, rng):
        return states[:, :1]

    with pytest.raises(currl.CurrlError, match="no goal to walk from"):
        currl.make_teacher("reverse", currl.TaskSpace(start=currl.Start(1, 0, 1, walk=stay)))
    with pytest.raises(currl.CurrlError, match="one of its own states"):
        currl.Start(1, 0, 1, walk=stay, goal=[2])
    with pytest.raises(currl.CurrlError, match=r"shape \(1,\), but a start's is \(2,\)"):
        currl.make_teacher(
            "reverse", currl.TaskSpace(start=currl.Start(2, 0, 1, walk=stay, goal=[0, 0]))
        ).ask()
