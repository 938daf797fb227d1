"""That the benchmark runs, covers what is registered and notices a breach. No figure is judged here."""

import time
from pathlib import Path

import pytest

import currl
from currl.teachers import TEACHERS
from currl.teachers.baselines import Uniform


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])


def test_everything_that_is_registered_has_a_case():
    from benchmarks.speed import commands, policies, teachers
    from currl import cli

    assert all(teachers.space_for(name) for name in currl.teacher_names())
    assert {name for name in cli.app if not name.startswith("-")} == set(commands.COMMANDS)
    assert set(currl.agents.PPO.policy_aliases) <= set(policies.POLICIES)


class Dawdler(Uniform):
    """Its time grows with its space, far beyond anything that a busy machine could blur."""

    def propose(self, n):
        end = time.process_time() + 1e-8 * self.space["task"].size
        while time.process_time() < end:
            pass
        return super().propose(n)


class Fussy(Uniform):
    @classmethod
    def cannot_serve(cls, space):
        return "it serves nothing"


def run(monkeypatch, teacher):
    from benchmarks.speed.__main__ import main

    monkeypatch.setitem(TEACHERS._entries, "new", teacher)
    return main(["teachers", "--only", "new", "--effort", "0.1"])


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_cost_that_outgrows_its_job_is_a_breach(monkeypatch, capsys):
    assert run(monkeypatch, Dawdler) == 1
    assert "- Growth of `new` in batches of 256" in capsys.readouterr().out


def test_a_teacher_that_no_case_times_stops_the_command(monkeypatch):
    with pytest.raises(SystemExit, match="No case times the teacher new"):
        run(monkeypatch, Fussy)
