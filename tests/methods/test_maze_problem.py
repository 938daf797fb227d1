import zipfile

import numpy as np
import pytest
from small_runs import ROOT

import currl
from currl.agents import PPO
from currl.experiments.problems import configured, load
from currl.experiments.reproductions.mazes import TEACHERS, claims
from currl.methods.maze import problem


def test_a_run_stored_with_the_first_settings_keeps_them(tmp_path):
    with zipfile.ZipFile(ROOT / "tests" / "stored" / "methods-in-format-1.zip") as archive:
        archive.extractall(tmp_path, [name for name in archive.namelist() if name.startswith("maze/")])
    scored = currl.evaluate(tmp_path / "maze", tasks={"open": [">G"], "shut": [">#G"]}, episodes=4)
    assert scored["score"] == 0.5
    assert currl.resume(tmp_path / "maze", steps=scored["steps"] + 1).steps > scored["steps"]
    model = PPO.load(tmp_path / "maze" / "model.zip")
    assert set(model.observation_space) == {"heading", "image"}
    assert model.policy.optimizer.param_groups[0]["lr"] == 2e-3 and model.gae_lambda == 0.95


def test_any_learner_sees_raw_rewards():
    config, given = load("maze", learner="ppo")
    assert configured(given, config).learner_settings()["normalize"] == "none"


def test_the_claims_follow_from_the_runs():
    def holding(default_rate, minutes):
        rates = dict.fromkeys(("uniform", *TEACHERS), np.full(5, default_rate))
        rates["sfl"] = default_rate + np.array([0.1, 0.11, 0.12, 0.1, 0.09])
        rates["accel"] = default_rate + np.array([0.2, -0.1, 0.1, 0, 0.05])
        rates["paired"] = 2 * default_rate - rates["sfl"]
        rates["default"] = np.full(5, default_rate + 0.02)
        arms = {name: {"held_out": each, "minutes": np.array([1, minutes])} for name, each in rates.items()}
        return [claim.holds for claim in claims(arms)]

    assert problem.teacher == "uniform"
    assert holding(0.73, 16) == [True, True, False, False, False, False, True, False]
    assert holding(0.71, 14)[:3] == [True, False, True] and not holding(0.69, 14)[0]


@pytest.mark.parametrize(("text", "message"), [(None, "lacks held-out-mazes"), ('{"a": [">."]}', "one G")])
def test_missing_or_bad_mazes_are_refused_before_any_training(tmp_path, text, message):
    if text:
        (tmp_path / "held-out-mazes.json").write_text(text)
    with pytest.raises(currl.CurrlError, match=message):
        currl.reproduce("mazes", data=tmp_path, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
