import contextlib

import numpy as np
import pytest
from PIL import Image
from stable_baselines3 import PPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import currl
from currl.envs.key_door_light import BatchedKeyDoorLight
from currl.experiments.problems import load_problem
from currl.experiments.reproductions import goal_gan as reproduction
from currl.experiments.training import training_on
from currl.methods.films import film
from currl.storage import Checkpoints
from currl.teachers.drill import same

SMALL = {
    "learner_options": {"n_envs": 48, "n_steps": 100, "batch_size": 1200, "n_epochs": 1},
    "teacher_options": {"goal-gan": {"round_tasks": 8, "gan_updates": 5}, "reverse": {"round_tasks": 8}},
}


def test_goal_gan_learns_the_narrow_mass_where_uniform_goals_give_no_reward():
    with training_on("point-mass-4", teacher="goal-gan") as training:
        problem = training.problem
        training.run(1_000_000, lambda: None)
        assert training.evaluate(problem.evaluation_tasks(200, np.random.default_rng(0)), 0)[0].mean() > 0.4
    with training_on("point-mass-4", teacher="uniform") as training:
        problem = training.problem
        training.run(100_000, lambda: None)
        assert np.mean(training.model.ep_success_buffer) < 0.02


@pytest.mark.parametrize("teacher", ["goal-gan", "reverse"])
def test_a_resumed_run_is_bit_identical(teacher, tmp_path):
    checkpoints = Checkpoints(tmp_path)

    class Saved(Exception):
        pass

    def save_halfway():
        if training.steps >= 25_000:
            checkpoints.save(training.steps, training.state_dict())
            raise Saved

    ends = []
    for stage in ("unbroken", "interrupted", "resumed"):
        with training_on("point-maze", teacher=teacher, **SMALL) as training, contextlib.suppress(Saved):
            if stage == "resumed":
                training.load_state_dict(checkpoints.load()[0])
                rounds = training.teacher.rounds
            training.run(90_000, save_halfway if stage == "interrupted" else lambda: None)
            ends.append((training.steps, training.teacher.state_dict(), training.model.policy.state_dict()))
    assert 0 < rounds < training.teacher.rounds
    assert same(*ends)


def test_reverse_counts_its_walks_and_is_scored_on_the_problems_own_tasks():
    with training_on("point-maze", teacher="reverse", target={"goal": [0.2, 0]}, **SMALL) as training:
        training.run(1, lambda: None)
        assert training.steps == 48 * 100 + training.teacher.extra_steps > 48 * 100
        assert training.teacher.target.sample(1, np.random.default_rng(0)).codes[0] == pytest.approx(
            [0, 0, 0.2, 0]
        )
        tasks = training.problem.space.tasks([{"goal": [0.2, 0]}, {"goal": [0, 4]}])
        assert training.evaluate(tasks, 0)[0].tolist() == [1, 0]


def test_accel_counts_the_walks_that_edit_its_starts():
    settings = SMALL | {"teacher": "accel", "teacher_options": {"accel": {"capacity": 8}}}
    with training_on("point-maze-starts", **settings) as training:
        rollouts = []
        training.run_until(lambda: rollouts.append(training.steps) or len(rollouts) > 8)
        assert training.steps == 8 * 48 * 100 + training.teacher.extra_steps > 8 * 48 * 100


def test_the_space_and_target_follow_env_kwargs(tmp_path):
    path = tmp_path / "run.toml"
    path.write_text('env = "point-mass"\nenv_kwargs = {dimensions = 5}\n')
    problem, named = load_problem(path), load_problem("point-mass-5")
    assert problem.space == named.space and problem.target == named.target
    assert load_problem("point-mass").space["goal"].shape == (2,)


def test_a_run_leaves_its_pictures_in_the_folder_and_in_tensorboard(tmp_path):
    folder = currl.train("point-maze", steps=30_000, out=tmp_path / "run", **SMALL).folder
    goals = np.asarray(Image.open(folder / "pictures" / "goals.png").convert("RGB"))
    assert (goals == [0xD5, 0x5E, 0x00]).all(axis=2).sum() > 200  # too hard: more than the legend's dot
    assert Image.open(folder / "pictures" / "agent.gif").n_frames > 10
    tags = EventAccumulator(str(folder)).Reload().Tags()
    assert {"pictures/goals", "pictures/coverage", "pictures/agent"} <= set(tags["images"])
    assert "teacher/intermediate_share" in tags["scalars"]


def test_a_film_of_any_batched_environment_runs_from_first_state_to_last():
    batch, rng = BatchedKeyDoorLight(1), np.random.default_rng(0)
    tasks = batch.task_space.tasks([{"size": 6, "door": True, "dark": False}])
    frames = film(batch, tasks, lambda seen, starts: rng.integers(4, size=1), frames_per_episode=5)
    assert frames.shape == (5, 480, 480, 3) and batch.observations[0, -1] == 1  # its time is up
    assert (frames[-1] == batch.render(0)).all()
    batch.seed(0)
    batch.reset(np.arange(1), tasks)
    assert (frames[0] == batch.render(0)).all() and (frames[0] != frames[1:]).any()


def test_stock_sb3_trains_with_goal_gan_on_an_outside_environment():
    space = currl.TaskSpace(gravity=currl.Float(5, 20), force_mag=currl.Float(2, 10))
    teacher = currl.make_teacher("goal-gan", space, seed=0, round_tasks=4, gan_updates=5)
    env = currl.make_vec_env("CartPole-v1", teacher, n_envs=8, apply="attributes", seed=0)
    PPO("MlpPolicy", env, n_steps=128, n_epochs=1, seed=0).learn(1024, callback=currl.TeacherCallback())
    assert teacher.rounds >= 2 and teacher.is_fitted


@pytest.mark.parametrize(
    ("coverage", "share", "seconds", "holds"), [([0.85, 0.95], 0.2, 1.5, True), ([0.1, 0.1], 0.5, 2.5, False)]
)
def test_the_reproductions_claims_follow_its_runs(coverage, share, seconds, holds):
    arms = {
        "goal-gan": [reproduction.Record([40, 100], coverage, seconds, intermediate_share=share)] * 2,
        "uniform": [reproduction.Record([40, 100], [0.1, 0.2], 1.0)] * 2,
    }
    claims = reproduction.claims(dict.fromkeys(reproduction.STEPS, arms))
    assert [claim.holds for claim in claims] == [holds] * 5
