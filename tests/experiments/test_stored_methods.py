"""Version 0.1.0 stored a tiny run of each method and data problem. They go on opening; never remake them."""

import zipfile

import numpy as np
import pytest
from small_runs import ROOT, assert_same_state

from currl.experiments.problems import base_problem, load_problem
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
    given = base_problem(config) if config.env else load_problem(ROOT / "envs" / "mountain_car.py")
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
