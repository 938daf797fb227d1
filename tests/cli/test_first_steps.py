"""What a new user meets: `currl new`, and the messages for the usual mistakes."""

import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from small_runs import TEMPLATE

import currl
from currl.cli import app, main
from currl.experiments import progress
from currl.experiments.problems import load_problem


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Windy(PendulumEnv):
    """As in LunarLander, the wind's power means nothing until a switch is on."""

    def __init__(self, enable_wind=False, wind_power=2.0, gusts=3):
        super().__init__()
        self.enable_wind, self.wind_power = enable_wind, wind_power

    def step(self, action):
        return super().step(action + np.float32(self.wind_power * self.enable_wind))


@pytest.fixture
def windy(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Windy-v0", Windy, reward_threshold=-9, max_episode_steps=5)
    monkeypatch.setitem(gymnasium.registry, "Windy-v0", spec)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def said(capsys):
    return " ".join("".join(capsys.readouterr()).split())


def test_new_copies_the_template_and_never_overwrites(capsys):
    assert main(["new"]) == 0
    assert Path("corridor.py").read_text() == TEMPLATE.read_text()
    Path("corridor.py").write_text("mine")
    assert main(["new"]) == 1
    assert "never overwritten" in said(capsys) and Path("corridor.py").read_text() == "mine"


def test_new_lists_the_constructors_knobs_and_check_finds_the_switch(windy, capsys):
    assert main(["new", "Windy-v0"]) == 0
    assert "# gusts=currl.Int(2, 3)," in Path("windy_v0.py").read_text()
    assert main(["check", "windy_v0.py"]) == 1
    assert "(windy_v0.py, line 5)" in said(capsys)  # no knob is chosen yet

    edit("windy_v0.py", "# wind_power=", "wind_power=")
    edit("windy_v0.py", "# target=", "target=")
    assert main(["check", "windy_v0.py", "--steps", "100"]) == 1
    assert "one of ['enable_wind'] switched on" in said(capsys)

    edit("windy_v0.py", "False", "True")
    assert main(["check", "windy_v0.py", "--steps", "100"]) == 0
    assert re.search("Teachers that take this space: auto, uniform, .*alp-gmm", said(capsys))
    problem = load_problem("windy_v0.py")
    assert (problem.apply, problem.threshold, problem.target) == ("kwargs", -9, {"wind_power": 2.0})


def test_new_lists_attributes_where_the_constructor_has_no_number():
    assert main(["new", "CartPole-v1", "--out", "pole.py"]) == 0
    edit("pole.py", "# length=", "length=")
    assert load_problem("pole.py").apply == "attributes"
    assert main(["check", "pole.py", "--steps", "300"]) == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("new CartPole-v9", "Did you mean 'CartPole-v1'"),
        ("new mine.py", "--out mine.py"),
        ("new --out mine.txt", "must end in .py"),
        ("new currl/KeyDoorLight-v0", "needs no file"),
        ("compare key-door-light --teachers auto adr", "as in --teachers auto,adr"),
        ("train key-door-light --steps 1.5", "Write a whole number"),
        ("train key-door-light --steps nan", "Write a whole number"),
        ("train key-door-light --steps 1m", "Write a whole number"),
        ("list teacher", "Did you mean 'teachers'"),
    ],
)
def test_a_mistake_names_its_fix_and_writes_nothing(command, message, capsys):
    assert main(command.split()) == 1
    assert message in said(capsys) and not list(Path().iterdir())


@pytest.mark.parametrize("text", ["1100000", "1_100_000", "1,100,000", "1.1e6", "1100k", "1.1M"])
def test_steps_are_read_as_people_write_them(text):
    for command in ("train", "compare", "resume"):
        assert app.parse_args([command, "anything", "--steps", text])[1].arguments["steps"] == 1_100_000


@pytest.mark.parametrize(
    ("line", "last"),
    [
        ("currl.Problem('CartPole-v1', treshold=3)", "TypeError"),
        ("currl.Problem('CartPole-v1' steps=3)", "SyntaxError"),
        ("currl.Problm()", "Problem'"),
    ],
)
def test_a_traceback_shows_only_the_users_frames(line, last, capsys):
    Path("mine.py").write_text(f"import currl\nproblem = {line}\n")
    assert main(["check", "mine.py"]) == 1
    error = capsys.readouterr().err
    assert re.search('File "(.*)", line (.)', error).groups() == (str(Path("mine.py").resolve()), "2")
    assert "runpy" not in error and last in error.splitlines()[-1]


def test_a_fault_in_currl_keeps_its_whole_traceback(monkeypatch):
    monkeypatch.setattr("currl.experiments.problems.load_problem", None)
    with pytest.raises(TypeError):
        main(["check", "key-door-light"])


@pytest.mark.parametrize(
    ("env", "name", "apply", "message"),
    [
        ("Pendulum-v1", "g", "options", "Its constructor takes them, so pass apply='kwargs'."),
        ("CartPole-v1", "gravity", "options", "attributes of those names, so pass apply='attributes'."),
        ("CartPole-v1", "wind", "options", "Read them there"),
        ("Pendulum-v1", "gravity", "kwargs", "It takes (render_mode, g)."),
        (lambda: PendulumEnv(), "g", "kwargs", "It takes ()."),
        ("Pendulum-v1", "g", lambda env, task: setattr(env, "g", task["g"]), "on env.unwrapped"),
    ],
)
def test_the_advice_fits_the_environment(env, name, apply, message):
    findings = currl.check_env(env, currl.TaskSpace(**{name: currl.Float(5, 10)}), apply, steps=10)
    assert message in findings[0].message


def test_list_describes_one_teacher_or_gives_one_list(capsys):
    assert main(["list", "staged"]) == 0
    assert "promote_score" in said(capsys)
    assert main(["list", "environments"]) == 0
    listed = said(capsys)
    assert "size=Int(5, 60)" in listed and "staged" not in listed


def test_a_log_file_hears_from_a_long_run(monkeypatch, capsys):
    clock = iter([0, 59, 61, 62])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with progress.progress_bars(True) as show:
        for steps in range(4):
            show("auto", progress.Status(steps, 1000, 0.5, "nothing succeeds yet"))
    assert capsys.readouterr().err.strip() == "auto: 2 of 1,000 steps, score 0.5; nothing succeeds yet"
