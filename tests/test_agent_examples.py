"""The outside learners in agents/, each for a few steps."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from currl.wrappers.teacher_log import TeacherLog

AGENTS = Path(__file__).parents[1] / "agents"
SB3_STEPS = {"ppo_normalized": 512, "dqn": 600, "sac_her": 840, "recurrent_ppo": 512}


def main_of(name):
    return runpy.run_path(str(AGENTS / f"{name}.py"))["main"]


@pytest.mark.parametrize("name", SB3_STEPS)
def test_an_sb3_learner_trains_and_its_teacher_hears_each_episode(name, tmp_path, monkeypatch):
    monkeypatch.setattr(TeacherLog, "pictures", lambda log: {})  # drawing takes longer than these runs
    model = main_of(name)(steps=SB3_STEPS[name], out=tmp_path)
    assert model._n_updates > 0
    assert model.get_env().unwrapped.teacher.told == len(model.ep_info_buffer) > 0
    assert list(tmp_path.glob("*/events.out.tfevents.*"))


def test_the_torch_loop_learns():
    envs = main_of("torch_loop")(steps=20_000)
    assert envs.env.teacher.told == envs.episode_count
    assert np.mean(envs.return_queue) > 70  # a random policy gets about 40 on these poles
