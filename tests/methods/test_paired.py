import numpy as np
import pytest
import torch
from small_runs import assert_same_state, final_state

import currl
from currl.experiments.problems import configured, load

SETTINGS = {
    "teacher": "paired",
    "teacher_options": {"paired": {"levels_per_update": 4, "episodes": 1, "builder_hidden": 8}},
    "learner_options": {"n_envs": 32, "n_steps": 128, "policy_kwargs": {"lstm_hidden_size": 16}},
    "eval_episodes": 200,
}


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().clone()


def test_all_three_players_learn_and_all_their_steps_count():
    config, problem = load("maze", **SETTINGS)
    training = configured(problem, config).start(0)
    teacher, protagonist, antagonist = training.teacher, training.model, training.model.players[1]
    before = weights(protagonist), weights(antagonist), teacher.builder.network.weights.copy()
    assert before[0].shape == before[1].shape and not torch.equal(*before[:2])

    rollouts = []
    training.run(25_000, lambda: rollouts.append(None))
    after = weights(protagonist), weights(antagonist), teacher.builder.network.weights
    assert not any(map(np.array_equal, before, after))
    played, built = len(rollouts) * 32 * 128, 63 * -(-teacher.issued // 2)
    assert training.steps == played + built and built > 2000
    assert 0.3 * played < antagonist.num_timesteps < 0.7 * played


def test_a_run_resumes_exactly(tmp_path, monkeypatch):
    from currl.experiments.run import Run

    settings = {**SETTINGS, "steps": 36_000, "checkpoint_every_seconds": 0}
    currl.train("maze", out=tmp_path / "whole", **settings)
    save = Run._save

    def save_and_stop(run):
        save(run)
        if run.training.teacher.metrics():  # the builder has learnt
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "_save", save_and_stop)
        currl.train("maze", out=tmp_path / "cut", **settings)
    assert currl.evaluate(tmp_path / "cut", episodes=1)["steps"] < 30_000
    currl.resume(tmp_path / "cut")
    assert_same_state(final_state(tmp_path / "whole"), final_state(tmp_path / "cut"))


def test_a_learner_that_cannot_train_an_antagonist_is_refused(tmp_path):
    with pytest.raises(currl.CurrlError, match="currl-ppo or currl-lstm"):
        currl.train("key-door-light", teacher="paired", learner="ppo", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
