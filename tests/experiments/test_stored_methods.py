"""Version 0.1.0 stored a tiny run of each method and data problem. They go on opening; never remake them."""

import zipfile

import numpy as np
import pytest
from small_runs import ROOT, assert_same_state

import currl
from currl.experiments.problems import PROBLEMS, load_problem, stored_problem
from currl.experiments.run import Run
from currl.experiments.training import started, stored_config
from currl.storage import Checkpoints

ARCHIVE = ROOT / "tests" / "stored" / "methods-in-format-1.zip"
NAMES = sorted(each.name for each in zipfile.Path(ARCHIVE).iterdir())


def unpacked(name, folder):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder, [each for each in archive.namelist() if each.startswith(f"{name}/")])
    return folder / name


def weights(state):
    return state["model"]["parameters"]["policy"] if "parameters" in state["model"] else state["model"]


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_run_is_restored_and_trains_on(name, tmp_path):
    folder = unpacked(name, tmp_path)
    config, checkpoints = stored_config(folder), Checkpoints(folder / "checkpoints")
    given = stored_problem(config) if config.env else load_problem(ROOT / "envs" / "mountain_car.py")
    with started(given, config) as (problem, training):
        Run(folder, config, problem, training).restore()
        assert training.steps == checkpoints.newest_steps() > 0
        assert training.teacher.issued > 0
        assert_same_state(weights(training.state_dict()), weights(checkpoints.load()[0]["training"]))
        training.run(training.steps + 1)
        assert training.steps > checkpoints.newest_steps()
        assert np.isfinite(
            training.evaluate(problem.evaluation_tasks(2, np.random.default_rng(0)), 0)[0]
        ).all()


def test_options_that_a_built_in_problem_gains_stay_out_of_its_earlier_runs(tmp_path, monkeypatch):
    folder = unpacked("mix-match", tmp_path)
    before = currl.evaluate(folder, episodes=64)
    monkeypatch.setitem(PROBLEMS["catch"].learner_options, "policy_kwargs", {"net_arch": [5]})
    assert currl.evaluate(folder, episodes=64) == before
    assert currl.resume(folder, steps=384).steps == 384
