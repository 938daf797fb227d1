"""Columns, compression and Mix & Match in whole runs, and the transfer analysis."""

from dataclasses import replace

import numpy as np
import pytest
import stable_baselines3
import torch

import currl
from currl.agents import PPO, ProgressivePolicy
from currl.experiments.config import RunConfig
from currl.experiments.problems import load_problem
from currl.experiments.training import started
from currl.experiments.transfer import ARMS, Transfer, measure_transfer
from currl.methods.progressive import AddColumns
from currl.storage import Checkpoints

LESSONS = [{"variant": "plain"}, {"variant": "flipped-controls"}, {"variant": "v-flip"}]
SMALL = {"n_envs": 8, "n_steps": 16, "batch_size": 64, "n_epochs": 1, "shared_layers": [8, 8]}
SPACE = load_problem("catch").space


def short(teacher, **options):
    lessons = {"lessons": LESSONS, "promote_steps": 200}
    return {"teacher": teacher, "teacher_options": {teacher: lessons | options}, "learner_options": SMALL}


def model_for(teacher, learner=PPO):
    env = currl.make_vec_env("currl/Catch-v0", teacher, n_envs=8, seed=0)
    return learner(ProgressivePolicy, env, n_steps=16, policy_kwargs={"net_arch": [8]}, seed=0)


def test_a_target_gets_a_column_only_if_no_lessons_hold_it():
    def teacher(*target):
        space, lessons = currl.TaskSpace(level=currl.Int(0, 2)), [{"level": 0}, {"level": 1}]
        return currl.make_teacher("progressive", space, 0, lessons=lessons, target={"level": target})

    held, beyond = teacher(0, 1), teacher(0, 2)
    for each in (held, beyond) * 3:
        each.tell(each.ask(100), [1] * 100)
    assert (held.stage, beyond.stage) == (1, 2)
    held.load_state_dict(beyond.state_dict())  # as a run of format 1 that had gone on to its target
    assert held.stage == 2 and held.status() == "stage 2, the last"


def test_columns_keep_a_lesson_that_the_next_contradicts(tmp_path):
    options = {"progressive": {"lessons": LESSONS[:2], "promote_score": 0.93}}
    currl.train("catch", teacher_options=options, target=LESSONS[:2], until=0.92, steps=300_000, out=tmp_path)
    assert all(each["score"] > 0.88 for each in currl.evaluate(tmp_path, tasks=LESSONS[:2])["tasks"])
    assert stable_baselines3.PPO.load(tmp_path / "model.zip").policy.n_columns == 2
    assert (tmp_path / "pictures" / "sensitivity.png").exists()


@pytest.mark.parametrize("learner", [PPO, stable_baselines3.PPO, stable_baselines3.A2C])
def test_no_lesson_is_skipped_and_the_promoted_column_never_trains_on_the_next(learner):
    # Each rollout holds enough episodes to pass two lessons.
    teacher = currl.make_teacher("staged", SPACE, seed=0, lessons=LESSONS, promote_steps=1, rehearsal=0)
    model, growth = model_for(teacher, learner), AddColumns(teacher)
    first = model.policy.network.columns[0].head.weight.clone()
    model.learn(128, growth)
    assert teacher.stage == 1 and model.policy.n_columns == 2
    assert torch.equal(model.policy.network.columns[0].head.weight, first)
    tasks = SPACE.tasks([*LESSONS, {"variant": "noisy"}])
    assert growth.columns_of(tasks).tolist() == [-2, -1, -1, -1]


def test_a_checkpoint_regrows_the_columns(tmp_path):
    def run(*steps):
        teacher = currl.make_teacher("progressive", SPACE, seed=0, lessons=LESSONS, promote_steps=200)
        callbacks = [AddColumns(teacher), currl.CheckpointCallback(tmp_path / str(steps[0]))]
        return model_for(teacher).learn(steps[-1], callbacks, reset_num_timesteps=False).policy

    assert run(512).n_columns == 2
    resumed = run(512, 1024)
    assert resumed.n_columns == 3
    torch.testing.assert_close(resumed.state_dict(), run(1024).state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        short("progressive"),
        short("progressive", lateral="adapter", convolutions=[[2, 4, 2]]) | {"learner": "ppo"},
        short("progress-compress", compress_episodes=4, compress_updates=3, memory=10),
        {
            "teacher": "uniform",
            "learner": "mix-match",
            "learner_options": SMALL | {"policy_kwargs": {"mix_steps": 800}},
        },
    ],
    ids=["dense", "stock convolutions", "compress", "mix-match"],
)
def test_a_resumed_run_is_the_unbroken_one(settings, tmp_path, monkeypatch):
    monkeypatch.setattr("currl.experiments.run.Run._draw", lambda *_, **__: None)
    currl.train("catch", steps=1152, out=tmp_path / "whole", **settings)
    currl.train("catch", steps=512, out=tmp_path / "broken", **settings)
    currl.resume(tmp_path / "broken", steps=1152)
    whole, broken = (
        Checkpoints(tmp_path / name / "checkpoints").load()[0]["training"]["model"]["parameters"]["policy"]
        for name in ("whole", "broken")
    )
    torch.testing.assert_close(whole, broken, atol=0, rtol=0)
    columns = {"progressive": 3, "progress-compress": 2, "uniform": 0}[settings["teacher"]]
    assert sum(key.endswith("description") for key in whole) == columns


def test_compression_moves_a_lesson_into_the_base_and_counts_its_steps():
    options = {"lessons": LESSONS, "promote_score": 0.9, "compress_episodes": 512, "compress_updates": 300}
    config = RunConfig(env=None).updated(
        teacher="progress-compress", teacher_options={"progress-compress": options}
    )
    with started(load_problem("catch"), config) as (_, training):
        rollouts = 0
        while training.teacher.stage == 0:
            training.run(training.steps + 1, lambda: None)
            rollouts += 1
        kept, fresh = training.evaluate(SPACE.tasks(LESSONS[:2] * 300), 0)[0].reshape(-1, 2).mean(axis=0)
        assert kept > 0.85 and fresh < 0.4 and training.model.policy.n_columns == 2
        assert training.steps == rollouts * 256 * 12 + 512 * 6


def test_what_would_undo_a_column_is_refused(tmp_path):
    for name, options, message in (
        ("staged", {"lessons": LESSONS}, "rehearsal=0"),
        ("staged", {"lessons": LESSONS, "rehearsal": 0, "demote_score": 0.1}, "demote_score"),
        ("uniform", {}, "staged teacher"),
    ):
        with pytest.raises(currl.CurrlError, match=message):
            AddColumns(currl.make_teacher(name, SPACE, **options))
    with pytest.raises(currl.CurrlError, match="not by dqn"):
        currl.train("catch", learner="dqn", out=tmp_path / "run")


def test_a_transfer_score_is_a_ratio_of_areas_above_the_worst_score():
    curves = {"scratch": np.array([[[-20.0, -10.0]]]), "progressive": np.array([[[-12.0, 0.0]]])}
    transfer = Transfer(["a"], ["b"], 2, -21, curves, np.zeros(0))
    assert transfer.scores("progressive").item() == pytest.approx(15 / 6)
    with pytest.raises(currl.CurrlError, match="worst_score=0"):
        replace(transfer, worst_score=0).scores("progressive")


def test_only_arms_with_a_source_start_ahead_on_the_same_task():
    tasks = {"first": LESSONS[0], "again": LESSONS[0]}
    transfer = measure_transfer("catch", tasks, 16_384, sources=["first"], source_steps=70_000)
    scores = {arm: transfer.scores(arm)[0] for arm in ARMS}
    assert all(np.isnan(each[0]) for each in scores.values()) and scores["scratch"][1] == 1
    assert min(scores["head only"][1], scores["fine-tune"][1]) > 2.5
    assert scores["progressive"][1] > 1.1 * scores["random column"][1]
    np.testing.assert_allclose(transfer.sensitivity[0, 1].sum(axis=-1), 1)
    assert len(transfer.figure().axes) == 5
