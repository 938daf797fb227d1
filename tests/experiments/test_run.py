import errno
import json
import pickle
import random

import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch
from small_runs import ROLLOUT, TEMPLATE, assert_same_state, events, final_state, scalars, small_config

import currl
from currl.agents import threads
from currl.experiments.parallel import limited_threads
from currl.experiments.problems import load, resolved
from currl.experiments.training import start_run, started, training_on
from currl.teachers.baselines import Uniform


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return small_config(tmp_path_factory.mktemp("config"))


@pytest.fixture(scope="module")
def finished(config, tmp_path_factory):
    return currl.train(config, steps=400_000, until=0.8, out=tmp_path_factory.mktemp("run"))


def interrupted(config, out, at_steps, **settings):
    """A run that dies, without warning, at its first checkpoint from `at_steps` on."""

    def crash(status):
        if status.steps >= at_steps:
            raise RuntimeError("power cut")

    run_config, problem = load(config, checkpoint_every_seconds=0, **settings)
    with pytest.raises(RuntimeError, match="power cut"):
        start_run(out, resolved(problem, run_config), problem, crash)
    return out


def test_a_run_stops_once_solved_and_says_so(finished):
    result = json.loads((finished.folder / "result.json").read_text())
    assert 0 < result["solved_at"] == result["steps"] < 400_000
    assert result["score"] >= 0.8 and result["episodes_evaluated"] >= 200
    stored = json.loads((finished.folder / "config.json").read_text())["config"]
    assert stored["learner_options"]["gamma"] == 0.98 and "sharpness" in stored["teacher_options"]["auto"]


def test_stock_sb3_gets_that_score_in_the_plain_environment(finished):
    model = stable_baselines3.PPO.load(finished.folder / "model.zip", device="cpu")
    envs = gymnasium.make_vec("currl/KeyDoorLight-v0", 100, "sync", size=6, door=False, dark=False)
    torch.manual_seed(0)
    observations, solved = envs.reset(seed=0)[0], np.zeros(100, bool)
    for _ in range(36):
        observations, rewards, *_ = envs.step(model.predict(observations)[0])
        solved |= rewards > 0
    assert solved.mean() == pytest.approx(finished.score, abs=0.12)


def test_tensorboard_gets_scores_throughput_and_tasks(finished):
    """A fault elsewhere: no scalars reach TensorBoard."""
    assert scalars(finished.folder, "target/score")[-1] == (finished.steps, pytest.approx(finished.score))
    assert all(value > 0 for _, value in scalars(finished.folder, "time/steps_per_second"))
    logged = events(finished.folder)
    assert {"train/value_loss", "teacher/mean_score", "_hparams_/session_start_info"} <= logged.keys()
    told = scalars(finished.folder, "teacher/scores_told")[-1][1]
    assert sum(sum(value.histo.bucket) for _, value in logged["tasks/size"]) == told
    assert logged["pictures/tasks"][-1][1].image.encoded_image_string.startswith(b"\x89PNG")


def test_eval_repeats_the_score_and_takes_other_tasks(finished):
    assert currl.evaluate(finished.folder)["score"] == finished.score
    easy, hard = currl.evaluate(
        finished.folder, tasks=[{"size": 5, "door": False, "dark": False}, {"size": 8, "door": True}]
    )["tasks"]
    assert easy["interval"][0] > hard["interval"][1]
    with pytest.raises(currl.CurrlError, match="Did you mean 'size'"):
        currl.evaluate(finished.folder, tasks=[{"sise": 5}])


def test_a_run_folder_is_never_overwritten(finished, config, tmp_path, monkeypatch):
    before = {path: path.read_bytes() for path in finished.folder.rglob("[!.]*.*")}
    with pytest.raises(currl.CurrlError, match=r"never overwritten.*currl resume"):
        currl.train(config, out=finished.folder)
    assert currl.resume(finished.folder) == finished
    assert before == {path: path.read_bytes() for path in finished.folder.rglob("[!.]*.*")}
    monkeypatch.chdir(tmp_path)
    folders = [currl.train(config, steps=1).folder.name for _ in range(2)]
    assert folders == ["key-door-light-auto-seed-0", "key-door-light-auto-seed-0-2"]


def test_evaluating_changes_neither_teacher_nor_learner(config, tmp_path):
    """A fault elsewhere: evaluation feeds the curriculum."""
    for name, every in (("often", 1), ("never", 10**6)):
        currl.train(
            config,
            steps=8192,
            eval_every_steps=every,
            threshold=0.01 if name == "often" else 2.0,
            out=tmp_path / name,
        )
    assert_same_state(final_state(tmp_path / "often"), final_state(tmp_path / "never"))


def test_training_leaves_the_callers_generators_alone(config, tmp_path):
    before = [random.getstate(), np.random.get_state(), torch.get_rng_state()]
    currl.train(config, steps=1, out=tmp_path)
    assert_same_state(before, [random.getstate(), np.random.get_state(), torch.get_rng_state()])


@pytest.mark.parametrize("teacher", ["auto", "staged", "tscl-window"])
def test_a_resumed_run_is_bit_identical(config, tmp_path, teacher, capsys, monkeypatch):
    """Faults elsewhere: a resumed run diverges, or starts at the wrong lesson."""
    settings = {
        "teacher": teacher,
        "teacher_options": {
            "staged": {"promote_steps": 1500, "lessons": [{"size": 5}, {"size": 6}, {"size": 7}]}
        },
        "steps": 8192,
    }
    whole = currl.train(config, out=tmp_path / "whole", **settings)
    broken = interrupted(config, tmp_path / "broken", 10 * ROLLOUT, **settings)
    newest = max((broken / "checkpoints").iterdir())
    newest.write_bytes(newest.read_bytes()[:1000])
    for name in ("load", "loads", "Unpickler"):  # of the checkpoint; numba's cache is loaded by now
        monkeypatch.delattr(pickle, name)

    assert currl.resume(broken).score == whole.score
    assert f"Continuing from the checkpoint at step {9 * ROLLOUT:,}" in capsys.readouterr().err
    assert_same_state(final_state(broken), final_state(whole.folder))
    for tag in ("target/score", "teacher/mean_score", "train/value_loss"):
        assert scalars(broken, tag) == scalars(whole.folder, tag)
    if teacher == "staged":
        changes = (broken / "teacher.log").read_text()
        assert changes == (whole.folder / "teacher.log").read_text() and changes.count("step ") >= 2


def test_a_run_whose_only_checkpoint_is_damaged_starts_over(config, tmp_path, capsys):
    (only,) = (interrupted(config, tmp_path, 0, steps=1024) / "checkpoints").iterdir()
    only.write_bytes(b"")
    assert currl.resume(tmp_path).steps == 1024 and "from step 0" in capsys.readouterr().err
    assert [step for step, _ in scalars(tmp_path, "time/seconds")] == [0, 512, 1024]


def test_n_steps_and_n_more_equal_two_n(config, tmp_path):
    whole = currl.train(config, steps=4096, out=tmp_path / "whole")
    half = currl.train(config, steps=2048, out=tmp_path / "half")
    assert currl.resume(half.folder, steps=4096).steps == 4096
    assert_same_state(final_state(half.folder), final_state(whole.folder))
    with pytest.raises(currl.CurrlError, match="at least 4,096"):
        currl.resume(half.folder, steps=100)


def test_a_full_disk_is_explained_and_the_run_can_go_on(config, tmp_path, monkeypatch):
    save, calls = np.savez, iter(range(1000))

    def fill_up(*arguments, **arrays):
        if next(calls) >= 6:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(*arguments, **arrays)

    with monkeypatch.context() as patch, pytest.raises(currl.CurrlError, match=r"No space.*currl resume"):
        patch.setattr(np, "savez", fill_up)
        currl.train(config, steps=4096, checkpoint_every_seconds=0, out=tmp_path)
    assert currl.resume(tmp_path).steps == 4096


def test_a_problem_file_resumes_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(TEMPLATE.parent)
    interrupted(TEMPLATE.name, tmp_path / "run", 2048, steps=4096)
    monkeypatch.chdir(tmp_path)
    assert currl.resume("run").steps == 4096


def test_a_problem_object_is_asked_for_again(tmp_path):
    problem = currl.Problem(
        "CartPole-v1", space=currl.TaskSpace(gravity=currl.Float(5, 20)), apply="attributes"
    )
    currl.train(problem, steps=1, learner_options={"n_envs": 1, "batch_size": 64}, out=tmp_path)
    with pytest.raises(currl.CurrlError, match="problem="):
        currl.resume(tmp_path, steps=128)
    assert currl.resume(tmp_path, steps=128, problem=problem).steps == 128


@pytest.mark.parametrize("learner", ["ppo", "a2c", "dqn", "recurrent-ppo"])
def test_stock_learners_train_and_resume(tmp_path, learner):
    options = {"n_steps": 8, "n_envs": 2, "batch_size": 16} if "ppo" in learner else {}
    if learner == "recurrent-ppo":
        options["policy_kwargs"] = {"lstm_hidden_size": 8}
    currl.train(TEMPLATE, learner=learner, learner_options=options, steps=80, out=tmp_path)
    assert currl.resume(tmp_path, steps=160).steps == 160


def test_a_users_pictures_and_teacher_reach_the_run(tmp_path):
    class Mine(Uniform):
        def metrics(self):
            return {"answer": 42}

    currl.register_teacher("mine-in-a-run", Mine)
    try:
        problem = load(TEMPLATE)[1]
        problem.pictures = lambda training, final: {"../film": np.zeros((2, 4, 4, 3), np.uint8)}
        currl.train(problem, teacher="mine-in-a-run", steps=1, out=tmp_path)
    finally:
        del currl.teachers.TEACHERS._entries["mine-in-a-run"]
    assert scalars(tmp_path, "teacher/answer")[-1][1] == 42
    assert [path.parent.name for path in tmp_path.rglob("*.gif")] == ["pictures"]


def test_a_runs_kernels_have_the_callers_cores_and_torch_has_one(config, monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 4)
    run_config, problem = load(config)
    with limited_threads(3):
        with started(problem, run_config):
            assert (threads.thread_count(), torch.get_num_threads()) == (3, 1)
        with training_on(config):
            assert threads.thread_count() == 1


def test_a_watched_run_names_its_folder_before_it_trains(config, tmp_path, capsys):
    currl.train(config, steps=1, out=tmp_path, progress=True)
    assert capsys.readouterr().err.startswith(f"Writing to {tmp_path}. If this is stopped, `currl resume")
