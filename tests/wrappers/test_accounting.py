"""Every episode is played on the task issued and credited to it, whichever wrapper runs it."""

import functools
from unittest import mock

import gymnasium
import numpy as np
import pytest
from echo_env import LAYOUTS, SPACE, VECTOR_LAYOUTS, Driver, Echo, Ledger, length_of
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

import currl
from currl import CurrlError

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def assert_credited_rightly(teacher):
    assert all(each["id"] == each["level"] == each["score"] for each in teacher.heard)
    assert len({each["id"] for each in teacher.heard}) == len(teacher.heard)


def test_the_example_in_the_design(tmp_path):
    space = currl.TaskSpace(gravity=currl.Float(5, 20), force_mag=currl.Float(2, 10))
    teacher = currl.make_teacher("auto", space, seed=0)
    env = currl.make_vec_env("CartPole-v1", teacher, n_envs=8, apply="attributes", seed=0)
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, tensorboard_log=str(tmp_path), seed=0)
    model.learn(1000, callback=currl.TeacherCallback())
    assert teacher.told == len(model.ep_info_buffer) > 10
    assert env.get_attr("gravity") == env.feed.playing["gravity"].tolist()
    assert list(tmp_path.glob("*/events.out.tfevents.*"))


@every_layout
@pytest.mark.parametrize("apply", ["options", "attributes", "kwargs"])
def test_issued_played_and_credited_are_one_task(layout, apply):
    """SB3 1790, Gymnasium 787: automatic resets drop reset options."""
    teacher = Ledger()
    with Driver(layout, Echo, teacher, apply=apply) as driver:
        driver.reset(0)
        infos = driver.run(40)
    assert len(infos) >= 10 * driver.n_envs
    assert [info["played"] for info in infos] == [each["level"] for each in teacher.heard]
    assert all(info["task"] == {"level": info["played"]} for info in infos)
    assert_credited_rightly(teacher)
    assert teacher.issued - teacher.told == 2 * driver.n_envs  # one playing and one queued: none was lost


def test_tasks_reach_a_vector_environment_of_an_unknown_class():
    teacher = Ledger()
    env = currl.make_vec_env(Echo, teacher, 2, vec_env_cls=lambda makers: VecMonitor(DummyVecEnv(makers)))
    env.reset()
    for _ in range(20):
        env.step([0, 0])
    assert teacher.told > 10
    assert_credited_rightly(teacher)


@every_layout
def test_three_steps_count_as_three(layout):
    """Gymnasium PR 1624: episode lengths are off by one in one reset mode."""
    teacher = Ledger(needs=("length", "trajectory"))
    with Driver(layout, Echo, teacher) as driver:
        driver.reset(0)
        driver.run(20)
    assert {each["length"] for each in teacher.heard} == {1, 2, 3, 4}
    for each in teacher.heard:
        length = length_of(each["level"])
        assert each["length"] == length
        assert each["trajectory"][:, :2].tolist() == [[each["level"], time] for time in range(length + 1)]


@every_layout
def test_any_number_of_resets_and_no_score_for_an_abandoned_episode(layout):
    """Syllabus: a second reset() blocks."""
    teacher, rng, infos = Ledger(needs=("length",)), np.random.default_rng(0), []
    with Driver(layout, Echo, teacher) as driver:
        for _ in range(5):
            driver.reset()
        assert teacher.told == 0
        for _ in range(30):
            infos += driver.run(rng.integers(4))
            driver.reset()
    assert [info["played"] for info in infos] == [each["level"] for each in teacher.heard] != []
    assert all(each["length"] == length_of(each["level"]) for each in teacher.heard)
    assert_credited_rightly(teacher)


@pytest.mark.parametrize("layout", VECTOR_LAYOUTS)
def test_resets_of_some_environments(layout):
    teacher, rng = Ledger(), np.random.default_rng(0)
    with Driver(layout, Echo, teacher) as driver:
        with pytest.raises(CurrlError, match="Reset all"):
            driver.env.reset(options={"reset_mask": np.array([True, False, False])})
        driver.reset(0)
        with pytest.raises(CurrlError, match="3 booleans"):
            driver.env.reset(options={"reset_mask": [0]})
        for _ in range(30):
            driver.run(rng.integers(3))
            options = {"reset_mask": np.arange(3) == rng.integers(3)}
            driver.env.reset(options=options)
            assert "reset_mask" in options
    assert teacher.told > 10
    assert_credited_rightly(teacher)


def test_a_reset_pending_in_a_worker_without_shared_memory():
    teacher = Ledger()
    with Driver("async-NextStep", Echo, teacher, shared_memory=False) as driver:
        for _ in range(10):
            driver.reset()
            driver.run(3)
    assert teacher.told > 10
    assert_credited_rightly(teacher)


def test_a_second_learn_and_an_evaluation_do_not_block():
    """Syllabus: a second learn() or evaluation blocks."""
    teacher = Ledger()
    env = currl.make_vec_env(Echo, teacher, 2)
    model = PPO("MlpPolicy", env, n_steps=8, batch_size=16, n_epochs=1)
    model.learn(16).learn(16, callback=currl.TeacherCallback())
    returns, lengths = evaluate_policy(model, env, 4, return_episode_rewards=True)
    model.learn(16, reset_num_timesteps=False)
    assert lengths == [length_of(level) for level in returns]
    assert_credited_rightly(teacher)


def test_stepping_needs_a_running_episode():
    with pytest.raises(CurrlError, match="reset"):
        currl.make_vec_env(Echo, Ledger()).step([0])
    single = currl.TeacherEnv(Echo(), Ledger())
    single.reset()
    single.step(0)
    with pytest.raises(CurrlError, match="episode is over"):
        single.step(0)
    with Driver("async-Disabled", Echo, Ledger(), n_envs=1) as driver:
        driver.reset()
        driver.env.step([0])
        with pytest.raises(CurrlError, match="episode is over"):
            driver.env.step([0])


def test_each_vector_environment_keeps_its_own_reset_mode():
    teacher = Ledger()
    with Driver("sync-SameStep", Echo, teacher) as first, Driver("sync-NextStep", Echo, Ledger()):
        first.env.unwrapped.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP  # as older Gymnasiums do
        first.reset()
        first.run(10)
    assert teacher.told > 5
    assert_credited_rightly(teacher)


def test_gymnasiums_own_statistics_wrappers_fit_on_top():
    single = gymnasium.wrappers.RecordEpisodeStatistics(currl.TeacherEnv(Echo, Ledger()))
    single.reset()
    assert single.step(0)[4]["episode"]["l"] == 1
    vector = gymnasium.wrappers.vector.RecordEpisodeStatistics(currl.make_vector_env(Echo, Ledger(), 2))
    vector.reset()
    assert vector.step([0, 0])[4]["_episode"].tolist() == [True, False]


@pytest.mark.parametrize("layout", ["serial", "dummy", "subproc"])
def test_an_ending_keeps_what_sb3_bootstraps_from(layout):
    with Driver(layout, Echo, Ledger()) as driver:
        driver.reset()
        infos = driver.run(10)
    assert len(infos) > 5
    for info in infos:
        level = info["played"]
        assert info["TimeLimit.truncated"] == (level % 2 == 1)
        assert info["terminal_observation"][:2].tolist() == [level, length_of(level)]
        assert (info["episode"]["r"], info["episode"]["l"]) == (level, length_of(level))
        assert set(info) == {"played", "task", "episode", "terminal_observation", "TimeLimit.truncated"}


class NanAtFive(Echo):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, np.nan if reward == 5 else reward, *rest


@every_layout
def test_a_nan_return_names_its_task_and_changes_nothing(layout):
    """Syllabus: one NaN return stalls promotion for good."""
    teacher = Ledger()
    with Driver(layout, NanAtFive, teacher) as driver:
        driver.reset()
        with pytest.raises(CurrlError, match=r"task \{'level': 5\} is NaN"):
            for _ in range(50):
                before = teacher.state_dict()
                driver.step()
        assert teacher.state_dict() == before
        with pytest.raises(CurrlError, match="reset"):  # or the next episode would go to the wrong task
            driver.step()
        driver.reset()
        driver.run(10)
    assert teacher.told > before["told"]
    assert_credited_rightly(teacher)


def seeded_run(layout, seed, **options):
    space = currl.TaskSpace(level=currl.Int(0, 99))
    teacher = currl.make_teacher("learnability", space, seed=seed)
    with Driver(layout, Echo, teacher, n_envs=2, score=lambda info: info["played"] < 50, **options) as driver:
        driver.reset(seed)
        return [info["played"] for info in driver.run(300)], driver.observations.tolist()


@pytest.mark.parametrize("apply", ["options", "kwargs"])
def test_a_seed_fixes_the_run_in_every_process_layout(apply):
    """Syllabus: a seed does not fix the task sequence."""
    run = functools.partial(seeded_run, apply=apply)
    expected = run("serial", 1)
    for layout in ("serial", "dummy", "subproc", "sync-SameStep", "async-SameStep", "async-Disabled"):
        assert run(layout, 1) == expected, layout
    assert run("sync-NextStep", 1) == run("async-NextStep", 1)
    assert run("serial", 2)[0] != expected[0]


def test_a_fresh_worker_process_needs_no_registration(monkeypatch):
    """Syllabus: a seed does not fix the task sequence across subprocesses."""
    spec = gymnasium.envs.registration.EnvSpec("OnlyHere-v0", Echo)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    runs = []
    for vec_env_cls in (None, SubprocVecEnv):
        env = currl.make_vec_env(
            spec.id, currl.make_teacher("uniform", SPACE, 0), seed=0, vec_env_cls=vec_env_cls
        )
        runs.append([env.reset().tolist(), *(env.step([0])[0].tolist() for _ in range(20))])
        env.close()
    assert runs[0] == runs[1]


def test_an_unseeded_environment_stays_unseeded_after_its_probe():
    assert len({currl.TeacherEnv(Echo(), Ledger()).reset()[0][2] for _ in range(3)}) == 3


class Named(Echo):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed, options={"task": {"level": len(repr(options["task"]["name"]))}})


@every_layout
def test_tasks_are_any_values(layout):
    """Syllabus: scores go to the wrong task unless tasks are 0 to n−1."""
    values = [-7, "text", (1, 2), [3, [4, 5]], {"a": None, "b": 1}, 2.5, np.array([1, 2, 3])]
    teacher = Ledger(currl.TaskSpace(name=currl.Choice(values)))
    with Driver(layout, Named, teacher) as driver:
        driver.reset()
        infos = driver.run(40)
    assert {each["id"] % len(values) for each in teacher.heard} == set(range(len(values)))
    for info, each in zip(infos, teacher.heard, strict=True):
        assert info["task"]["name"] is each["name"] is values[each["id"] % len(values)]
        assert each["score"] == len(repr(each["name"]))


def test_a_teacher_may_bring_its_own_vector_environment():
    teacher = Ledger()
    teacher.vec_env_builder = "echo_env:build"
    with mock.patch("echo_env.build", create=True) as builder:
        assert currl.make_vec_env(Echo, teacher, 3, seed=5) is builder.return_value
    assert builder.call_args.args[1:] == (teacher, 3, None)
    builder.return_value.seed.assert_called_once_with(5)
    for make in (currl.make_vector_env, currl.TeacherEnv):
        with pytest.raises(CurrlError, match=r"Use currl\.make_vec_env"):
            make(Echo, teacher)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "CartPole-v9"}, "Did you mean 'CartPole-v1'"),
        ({"env": Echo()}, "a class or a function"),
        ({"env": lambda: None}, "must return a gymnasium.Env"),
        ({"teacher": "auto"}, "make_teacher"),
        ({"n_envs": 0}, "n_envs must be"),
        ({"seed": -1}, "seed must be"),
        ({"apply": "atributes"}, "Did you mean 'attributes'"),
        ({"score": 3}, "info key or a function"),
        ({"env_kwargs": {"levle": 1}}, "levle"),
    ],
)
def test_bad_arguments_name_the_fix_and_leave_the_teacher_alone(arguments, message):
    teacher = Ledger()
    with pytest.raises(CurrlError, match=message):
        currl.make_vec_env(**{"env": Echo, "teacher": teacher, **arguments})
    assert teacher.issued == 0
