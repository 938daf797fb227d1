"""`currl check`."""

from pathlib import Path

import pytest

from currl.cli import main

ENVS = Path(__file__).parents[2] / "envs"


def test_a_hard_end_is_said_and_is_no_failure(capsys):
    assert main(["check", "key-door-light"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("note (range): A random policy never scored")
    assert out.endswith("key-door-light: no faults found.\n")


@pytest.mark.parametrize("name", ["template", "cartpole", "frozen_lake"])
def test_the_example_environments_have_no_fault(name):
    assert main(["check", str(ENVS / f"{name}.py")]) == 0


def test_goals_that_are_never_reached_by_chance_point_to_their_teacher(capsys):
    assert main(["check", "point-mass-6", "--steps", "2000"]) == 0
    out = capsys.readouterr().out
    assert "note (score)" in out and "goal-gan" in out


def test_a_fault_names_its_fix_and_fails(tmp_path, capsys):
    path = tmp_path / "pole.py"
    space = "currl.TaskSpace(gravity=currl.Float(5, 20))"
    path.write_text(f"import currl\nproblem = currl.Problem('CartPole-v1', space={space})\n")
    assert main(["check", str(path)]) == 1
    out = capsys.readouterr().out
    assert out.startswith("fault (no-effect)") and "apply='attributes'" in out and "1 fault found" in out
