import numpy as np
import pytest
from scipy.stats import norm
from small_runs import assert_same_state, events, final_state

import currl
from currl.agents import PPO
from currl.envs.room import BatchedRoom
from currl.experiments.problems import load
from currl.experiments.training import started
from currl.methods.skills.mixture import TrajectoryMixture
from currl.storage import Checkpoints

ROOM, SPACE = "currl/Room-v0", BatchedRoom(1).task_space
SMALL_ROOM = {"size": 4, "horizon": 8}
RIGHT, LEFT = 7, 1


def skill_env(name, n_envs, env_kwargs=SMALL_ROOM, **options):
    teacher = currl.make_teacher(name, SPACE, seed=0, **options)
    return teacher, currl.make_vec_env(ROOM, teacher, n_envs, env_kwargs=env_kwargs, seed=0)


def test_diayn_hands_out_even_skills_and_then_the_best_one():
    teacher = currl.make_teacher("diayn", SPACE, seed=0, skills=4, discovery_steps=4000, target={"x": 0.5})
    tasks = teacher.ask(400)
    assert np.bincount(tasks["skill"]).min() > 75 and not any(tasks["real_reward"]) and {*tasks["x"]} == {0.5}
    # Skills 1 and 2 tie on the score, and 2 has the better return. Skill 3's is better still.
    teacher.tell(tasks, np.isin(tasks["skill"], [1, 2]), length=np.full(400, 10), real_return=tasks["skill"])
    later = teacher.ask(50)
    assert all(later["real_reward"]) and {*later["skill"]} == {2}
    teacher.tell(later, np.full(50, -9), length=np.ones(50), real_return=np.zeros(50))
    assert teacher.best_skill == 2 and teacher.metrics()["discovery_steps"] == 4000


def test_diayn_shows_the_skill_and_pays_the_discriminators_log_ratio():
    teacher, env = skill_env("diayn", 6, skills=3, discovery_steps=48, target={"x": 0.5, "y": 0.0})
    seen = env.reset()
    skills = env.feed.playing["skill"]
    assert np.array_equal(seen[:, 2:], np.eye(3)[skills])
    seen, rewards, *_ = env.step(np.arange(6))
    odds = np.exp(env.batch.model.log_probabilities(seen[:, :2]))[np.arange(6), skills]
    np.testing.assert_allclose(rewards, 0.1 * np.log(odds / (1 / 3)), atol=1e-6)
    for _ in range(7):
        *_, infos = env.step(np.full(6, RIGHT))
    assert infos[0]["real_return"] < 0 and not teacher.is_discovering
    assert env.step(np.full(6, RIGHT))[1] == pytest.approx(np.full(6, -0.025))  # the room's own


def test_diayn_learns_skills_that_can_be_told_apart():
    teacher, env = skill_env("diayn", 128, skills=4)
    PPO("MlpPolicy", env, n_steps=8, batch_size=256, n_epochs=2, learning_rate=3e-3, seed=0).learn(60_000)
    assert teacher.metrics()["accuracy"] > 0.8


def test_the_mixture_assigns_whole_trajectories_and_pays_carmls_reward():
    rng = np.random.default_rng(0)
    truth = np.arange(200) < 50
    trajectories = rng.normal(truth[:, None, None] * 1.0, 1.0, (200, 60, 1))  # single states overlap widely
    mixture = TrajectoryMixture(3, 1)
    labels = mixture.fit(trajectories, (trajectories[:, 0, 0] > 0.5).astype(int))
    assert np.array_equal(labels == 1, truth) and mixture.weights[1] == pytest.approx(0.25, abs=0.01)
    states = np.array([[-1.0], [0.3], [4.0]])
    densities = norm.pdf(states, mixture.means.T, np.sqrt(mixture.variances.T))
    expected = 0.7 * np.log(densities) - np.log(densities @ mixture.weights)[:, None]
    np.testing.assert_allclose(mixture.rewards(states, 0.7), expected)
    assert np.isfinite(mixture.rewards(np.array([[1e4]]), 0.7)).all()


def test_a_trial_is_one_episode_on_one_task_with_the_last_action_and_reward_shown():
    room = {"size": 4, "horizon": 2}
    teacher, env = skill_env("carml", 1, room, episodes=2, discovery_steps=0, target={"x": 0.5, "y": 0.0})
    assert env.reset().tolist() == [[0] * 13 + [1]]
    steps = [env.step(np.array([action])) for action in (RIGHT, RIGHT, RIGHT, LEFT)]
    assert [each[2].item() for each in steps] == [False, False, False, True] and teacher.told == 1
    info = steps[-1][3][0]
    seen = np.array([*(each[0][0] for each in steps[:3]), info["terminal_observation"]])
    assert seen[:, 0].tolist() == [0.25, 0, 0.25, 0] and seen[:, -1].tolist() == [0, 1, 0, 0]
    assert seen[:, 2:11].argmax(axis=1).tolist() == [RIGHT, RIGHT, RIGHT, LEFT]
    rewards = np.array([-0.025, 0, -0.025, -0.05])
    scores = [0, *((rewards[n] - rewards[: n + 1].mean()) / rewards[: n + 1].std() for n in (1, 2, 3))]
    assert seen[:, -3] == pytest.approx(scores, abs=1e-5) and seen[:, -2].tolist() == [0, 1, 0, -1]
    assert info["episode_scores"].tolist() == [1, 0] and info["score"] == 0 and info["TimeLimit.truncated"]


def test_carml_finds_clusters_in_pixels_and_neither_skill_nor_goal_is_shown():
    def walked(goal):
        room = SMALL_ROOM | {"observation": "pixels"}
        teacher, env = skill_env("carml", 64, room, skills=2, episodes=1, target={"x": goal, "y": 0.0})
        env.reset()
        for _ in range(8):
            seen = env.step(np.resize([RIGHT, LEFT], 64))[0]
        assert teacher.metrics()["rounds"] == 1 and len(np.unique(seen, axis=0)) == 1
        return env.feed.playing["skill"], [env.step(np.full(64, RIGHT))[:2] for _ in range(4)]

    skills, steps = walked(0.5)
    left, right = sorted(steps[-1][1][skills == skill].mean() for skill in (0, 1))
    assert left < -0.05 and right > -0.005  # at the right wall, one skill is at its best and one far from it
    assert_same_state(steps, walked(-0.5)[1])


@pytest.mark.parametrize(("problem", "teacher"), [("room", "diayn"), ("room-pixels", "carml")])
def test_a_run_resumes_bit_for_bit_across_the_switch_to_the_real_reward(problem, teacher, tmp_path):
    own = {"round_steps": 4000, "episodes": 2} if teacher == "carml" else {}
    options = {
        "env_kwargs": {**SMALL_ROOM, "observation": "pixels" if own else "position"},
        "teacher_options": {teacher: {"skills": 4, "discovery_steps": 11_000, **own}},
        "learner_options": {"n_envs": 128, "n_steps": 11, "batch_size": 1408, "n_epochs": 1},
        "eval_every_steps": 10_000,
    }
    whole = currl.train(problem, steps=15_000, out=tmp_path / "whole", **options)
    config, base = load(problem, **options)
    with started(base, config) as (_, training):
        training.run(9000, lambda: None)
        Checkpoints(tmp_path / "part").save(training.steps, training.state_dict())
    with started(base, config) as (_, training):
        training.load_state_dict(Checkpoints(tmp_path / "part").load()[0])
        training.run(15_000, lambda: None)
        assert_same_state(training.state_dict()["model"], final_state(whole.folder))
        assert training.env.batch.is_real.all()
    assert {"teacher/accuracy", "tasks/skill", "target/score"} <= events(whole.folder).keys()


@pytest.mark.parametrize(("teacher", "learner"), [("diayn", "ppo"), ("carml", "currl-lstm")])
def test_an_outside_environment_trains_and_resumes(teacher, learner):
    problem = currl.Problem(
        "CartPole-v1",
        space=currl.TaskSpace(length=currl.Float(0.25, 2.0)),
        apply="attributes",
        teacher=teacher,
        teacher_options={"carml": {"episodes": 2}},
        learner=learner,
        learner_options={"n_envs": 2, "n_steps": 128, "n_epochs": 1},
    )
    first, second = problem.start(0), problem.start(0)
    first.run(256, lambda: None)
    second.load_state_dict(first.state_dict())
    second.run(512, lambda: None)
    assert second.teacher.told > first.teacher.told > 0
    assert second.evaluate(problem.space.sample(3, 0), 0)[0].min() >= 5  # CartPole's own return


def test_bad_settings_are_refused(tmp_path):
    with pytest.raises(currl.CurrlError, match="currl-lstm"):
        currl.train("room", teacher="carml", out=tmp_path / "run")
    with pytest.raises(currl.CurrlError, match="2 numbers"):
        skill_env("diayn", 1, features=[2])
    with pytest.raises(currl.CurrlError, match="skills"):
        currl.make_teacher("carml", SPACE, skills=1)
    with pytest.raises(currl.CurrlError, match="rename"):
        currl.make_teacher("diayn", currl.TaskSpace(skill=currl.Int(0, 3)))
