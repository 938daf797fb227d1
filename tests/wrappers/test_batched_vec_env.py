"""The batched protocol, on a toy with Dict observations."""

import copy

import gymnasium
import numpy as np
import pytest
from echo_env import SPACE, Ledger, length_of
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import currl
import currl.agents
from currl import CurrlError
from currl.batched import BatchedEnv, LazyInfos, stack_observations
from currl.envs.random import random_unit, seed_streams
from currl.envs.single import SingleEnv
from currl.wrappers.batched_vec_env import BatchedVecEnv

TOY = "BatchedEcho-v0"


class BatchedEcho(BatchedEnv):
    """As `Echo`: the level sets the length, is paid at the end, and truncates if it is odd."""

    state_fields = ("streams",)
    task_space = SPACE
    observation_space = spaces.Dict(
        level=spaces.Box(0, 10**6, (1,), np.int64), clock=spaces.Box(0, 9, (2,), np.float32)
    )
    action_space = spaces.Discrete(2)

    def __init__(self, n_envs):
        self.n_envs = n_envs
        self.observations = {
            "level": np.zeros((n_envs, 1), np.int64),
            "clock": np.zeros((n_envs, 2), np.float32),
        }
        self.seed(None)

    def seed(self, seed):
        self.streams = seed_streams(seed, self.n_envs)

    def reset(self, rows, tasks):
        self.observations["level"][rows, 0] = tasks["level"]
        self.observations["clock"][rows] = [(0, random_unit(self.streams, row)) for row in rows]

    def step(self, actions):
        levels, times = self.observations["level"][:, 0], self.observations["clock"][:, 0]
        times += 1
        done, odd = times == length_of(levels), levels % 2 == 1
        return (done * levels).astype(np.float32), done & ~odd, done & odd

    def info(self, rows):
        levels = self.observations["level"][rows, 0]
        return {"played": levels, "is_success": levels % 3 == 0}


class SingleEcho(SingleEnv):
    def __init__(self, render_mode=None):
        super().__init__(BatchedEcho(1), render_mode)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(currl.envs, "_BATCHED", dict(currl.envs._BATCHED))
    currl.envs.register_batched(TOY, SingleEcho, BatchedEcho)
    yield
    del gymnasium.registry[TOY]


def run(env, steps):
    return [env.step(np.zeros(env.num_envs, np.int64)) for _ in range(steps)]


def last_infos(results):
    return [infos[row] for _, _, dones, infos in results for row in np.flatnonzero(dones)]


def test_the_single_form_is_a_gymnasium_environment():
    check_env(gymnasium.make(TOY).unwrapped, skip_render_check=True)


def test_issued_played_and_credited_are_one_task():
    teacher = Ledger(needs=("length", "played", "trajectory"))
    env = currl.make_vec_env(TOY, teacher, 3, score="return")
    assert isinstance(env, BatchedVecEnv)
    infos = []
    for steps in (0, 1, 20, 2, 20):  # the resets abandon episodes
        env.reset()
        infos += last_infos(run(env, steps))
    assert len(infos) > 30
    for info, heard in zip(infos, teacher.heard, strict=True):
        level, length = heard["id"], length_of(heard["id"])
        assert info["task"]["level"] == info["played"] == heard["played"] == heard["score"] == level
        assert (info["episode"]["r"], info["episode"]["l"], heard["length"]) == (level, length, length)
        assert info["TimeLimit.truncated"] == (level % 2 == 1)
        assert info["terminal_observation"]["level"] == [level]
        assert heard["trajectory"]["clock"][:, 0].tolist() == list(range(length + 1))
        assert (heard["trajectory"]["level"] == level).all()
    assert len(env._history) <= 4


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (None, lambda level: level % 3 == 0),
        ("played", lambda level: level),
        (lambda info: info["task"]["level"] - info["episode"]["l"], lambda level: level - length_of(level)),
    ],
)
def test_scores(score, expected):
    teacher = Ledger()
    env = currl.make_vec_env(TOY, teacher, 3, score=score)
    env.reset()
    run(env, 10)
    assert (
        [each["score"] for each in teacher.heard] == [expected(each["level"]) for each in teacher.heard] != []
    )


def test_a_nan_score_names_its_task_and_demands_a_reset():
    teacher = Ledger()
    env = currl.make_vec_env(TOY, teacher, score=lambda info: np.nan if info["played"] == 1 else 0)
    env.reset()
    with pytest.raises(CurrlError, match=r"\{'level': 1\} is NaN"):
        run(env, 5)
    assert (teacher.issued, teacher.told) == (2, 1)
    with pytest.raises(CurrlError, match="reset"):
        run(env, 1)


def test_a_batch_plays_what_single_environments_play():
    results = []
    for vec_env_cls in (None, DummyVecEnv):
        teacher = currl.make_teacher("target", SPACE, target={"level": 3})
        env = currl.make_vec_env(TOY, teacher, 3, seed=5, vec_env_cls=vec_env_cls)
        first, steps = env.reset(), run(env, 12)
        for info in last_infos(steps):
            del info["episode"]["t"]
        results.append([dict(first), *((dict(each[0]), *each[1:3], list(each[3])) for each in steps)])
    np.testing.assert_equal(*results)


def test_infos_are_built_only_when_read():
    env = currl.make_vec_env(TOY, Ledger(), 4)
    env.reset()
    (*_, first), *_ = run(env, 5)
    assert isinstance(first, LazyInfos) and not first.built
    assert first.endings.rows.tolist() == [0]
    assert [info.get("played") for info in first] == [0, None, None, None]  # as it was at that step
    assert first.built and first[0] is first[:][0]
    assert type(copy.deepcopy(first)) is list


def test_n_steps_and_n_more_equal_two_n():
    def make():
        teacher = currl.make_teacher("uniform", SPACE, seed=0)
        teacher.needs = ("trajectory",)
        return currl.make_vec_env(TOY, teacher, 3, seed=0)

    unbroken, resumed = make(), make()
    unbroken.reset()
    run(unbroken, 7)
    state = unbroken.state_dict()
    expected = [each[:3] for each in run(unbroken, 7)], unbroken.reset()
    resumed.load_state_dict(state)
    assert data_equivalence(([each[:3] for each in run(resumed, 7)], resumed.reset()), expected, exact=True)
    np.testing.assert_equal(resumed.state_dict(), unbroken.state_dict())


@pytest.mark.parametrize("learner", [PPO, currl.agents.PPO])
def test_learners_train_on_it_beneath_vec_normalize(learner):
    teacher = Ledger()
    env = VecNormalize(currl.make_vec_env(TOY, teacher, 4))
    model = learner("MultiInputPolicy", env, n_steps=8, batch_size=32, n_epochs=1).learn(64)
    assert [info["r"] for info in model.ep_info_buffer] == [each["level"] for each in teacher.heard] != []
    assert list(model.ep_success_buffer) == [each["score"] for each in teacher.heard]


def test_an_unknown_keyword_is_refused():
    with pytest.raises(CurrlError, match="Unknown BatchedEcho-v0 option 'speed'"):
        currl.make_vec_env(TOY, Ledger(), env_kwargs={"speed": 1})


def test_stacking_nested_observations():
    rows = [{"a": np.zeros(2), "b": {"c": np.ones(1)}}] * 3
    assert stack_observations(rows)["b"]["c"].shape == (3, 1)
    assert stack_observations(rows, np.concatenate)["a"].shape == (6,)
