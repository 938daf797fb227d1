import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from small_runs import SMALL_CONFIG, TEMPLATE

import currl
from currl.experiments.arms import make_arms, parse_assignments
from currl.experiments.comparison import Comparison
from currl.experiments.problems import load, load_problem, resolved

ACCENTED = 'env = "CartPole-v1"\napply = "attributes"\n'
ACCENTED += '# Poussée\n[space]\n"gravité" = { choice = ["légère", "forte"] }\n'


def written(tmp_path, content, name="run.toml"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def settings_of(path):
    config, problem = load(path)
    return resolved(problem, config)


@pytest.mark.parametrize("text", [SMALL_CONFIG, ACCENTED, unicodedata.normalize("NFD", ACCENTED)])
def test_a_config_saved_another_way_gives_the_same_run(tmp_path, text):
    other = written(
        tmp_path, ("\n\n" + text.rstrip()).replace("\n", "\r\n").encode("utf-8-sig"), "Réglages É.TOML"
    )
    assert settings_of(other) == settings_of(written(tmp_path, text))


def test_every_kind_of_dimension(tmp_path):
    text = 'env = "CartPole-v1"\n[space]\na.int = [1, 3]\nb = {float = [1, 9], log = true}\n'
    text += 'c.choice = ["x"]\nd.index = 7'
    expected = currl.TaskSpace(
        a=currl.Int(1, 3), b=currl.Float(1, 9, log=True), c=currl.Choice(["x"]), d=currl.Index(7)
    )
    assert load_problem(written(tmp_path, text)).space == expected


def test_a_config_changes_a_python_file_beside_it(tmp_path):
    written(tmp_path, TEMPLATE.read_bytes(), "mine.py")
    text = 'env = "mine.py"\ntarget = {length = 5}\n[teacher_options.staged]\npromote_score = 0.5'
    problem = load_problem(written(tmp_path, text))
    assert problem.target == {"length": 5}
    assert problem.teacher_options["staged"] == {
        "lessons": [{"length": 2}, {"length": 8}],
        "promote_score": 0.5,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('env = "key-door-light"\nstepz = 5', "Unknown setting 'stepz'. Did you mean 'steps'"),
        ('Env = "key-door-light"', "Did you mean 'env'"),
        ("steps = 5", "env is missing"),
        ('env = "key-door-light"\nsteps = 0', "steps = 0: input should be greater"),
        ('env = "key-door-light"\nuntil = nan', "finite"),
        ('env = "key-door-light"\neval_episodes = 20', "greater than or equal to 200"),
        ('env = "key-door-lite"', "Did you mean 'key-door-light'"),
        ('env = "key-door-light"\nlearner = "dqnn"', "Did you mean 'dqn'"),
        ('env = "key-door-light"\nlearner = "dqn"\nteacher = "plr"', "DQN does not compute"),
        ('env = "key-door-light"\nlearner = "sac"', "sac cannot be built"),
        ('env = "key-door-light"\n[teacher_options.stagd]', "Did you mean 'staged'"),
        ('env = "key-door-light"\n[teacher_options.auto]\nsharpnes = 1', "Did you mean 'sharpness'"),
        ('env = "key-door-light"\n[teacher_options.staged]\nlesons = []', "Did you mean 'lessons'"),
        ('env = "key-door-light"\n[learner_options]\ngama = 1', "Did you mean 'gamma'"),
        ('env = "key-door-light"\n[learner_options]\ngamma = "high"', "gamma must be a number"),
        ('env = "key-door-light"\n[learner_options]\nn_steps = 0', "cannot be built"),
        ('env = "key-door-light"\ntarget = {size = 99}', "between 5 and 60"),
        ('env = "Cartpole-v1"', "Did you mean CartPole-v1"),
        ('env = "CartPole-v1"', "has no task_space"),
        ('env = "CartPole-v1"\n[space]\ngravity = {flaot = [1, 2]}', "Did you mean 'float'"),
        ('env = "CartPole-v1"\n[space]\ngravity = {float = [9, 1]}', "reversed"),
        ('env = "CartPole-v1"\n[space]\ngravity = {float = [1, 9]}', "does not read"),
        ('env = "absent.py"', "There is no file"),
        ('env =\xa0"key-door-light"', r"line 1.*xa0"),
        ("env = ", "run.toml: Invalid value"),
        (ACCENTED.encode("cp1252"), "not UTF-8"),
        (ACCENTED.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_config_is_explained_and_leaves_no_folder(tmp_path, content, message):
    with pytest.raises(currl.CurrlError, match=message):
        currl.train(written(tmp_path, content), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_assignments_are_read_as_toml_or_as_words():
    texts = ["a=1,2.5", "b=[64, 64],[32]", "c=ppo, dqn", "d=True,false", "e = 1e-3", 'f="1,2"']
    expected = {
        "a": [1, 2.5],
        "b": [[64, 64], [32]],
        "c": ["ppo", "dqn"],
        "d": [True, False],
        "e": [1e-3],
        "f": ["1,2"],
    }
    assert parse_assignments(texts) == expected
    with pytest.raises(currl.CurrlError, match="key=value"):
        parse_assignments(["gamma"])


def arms(sweep, teachers=("auto", "uniform")):
    config, problem = load("key-door-light")
    return make_arms(problem, config, teachers, sweep)


def test_a_sweep_judges_each_arm_against_uniform_with_the_same_learner():
    found = arms({"sharpness": [1, 2], "learner.gamma": [0.9, 0.99], "n_epochs": [3]})
    assert [(arm.name, arm.baseline) for arm in found] == [
        ("auto sharpness=1 learner.gamma=0.9", "uniform learner.gamma=0.9"),
        ("auto sharpness=1 learner.gamma=0.99", "uniform learner.gamma=0.99"),
        ("auto sharpness=2 learner.gamma=0.9", "uniform learner.gamma=0.9"),
        ("auto sharpness=2 learner.gamma=0.99", "uniform learner.gamma=0.99"),
        ("uniform learner.gamma=0.9", None),
        ("uniform learner.gamma=0.99", None),
    ]
    config = found[3].config
    assert config.teacher_options["auto"]["sharpness"] == 2
    assert (config.learner_options["gamma"], config.learner_options["n_epochs"]) == (0.99, 3)


def test_swept_text_stays_inside_one_folder_name_each():
    folders = [arm.folder for arm in arms({"learner.device": ["../x", "..\\x", "../X"]}, ["auto"])]
    assert len({folder.lower() for folder in folders}) == 3 and not any("/" in folder for folder in folders)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"teacher.sharpnes": [1]}, "Did you mean 'sharpness'"),
        ({"learning_rate": [0.1]}, "ambiguous"),
        ({"lerner.gamma": [0.1]}, "Did you mean 'learner'"),
        ({"steps": [1, 2]}, "All arms share"),
        ({"gamma": [0.9, 0.9]}, "different values"),
        ({"gamma": 0.9}, "a list of different values"),
        ({"gamma": range(100), "n_steps": range(100)}, "over 1,000 arms"),
    ],
)
def test_a_bad_sweep_is_explained(sweep, message):
    with pytest.raises(currl.CurrlError, match=message):
        arms(sweep)


def test_arms_that_differ_only_late_in_a_long_name_keep_their_own_folders(tmp_path):
    found = arms({"shared_layers": [[64] * 40 + [last] for last in (8, 16, 32)]}, ["uniform"])
    stored = Comparison.write(tmp_path, found, [0])
    assert len({stored.run_folder(arm, 0) for arm in stored.arms}) == 3


def test_numpy_numbers_are_numbers():
    config, _ = load("key-door-light", seed=np.int64(3), learner_options={"shared_layers": np.array([8, 8])})
    assert (config.seed, config.learner_options) == (3, {"shared_layers": [8, 8]})
    assert [arm.name for arm in arms({"n_epochs": np.arange(1, 3)}, ["uniform"])] == [
        "uniform n_epochs=1",
        "uniform n_epochs=2",
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"teacher_options": {"stagde": {"rehearsal": 0}}}, "Did you mean 'staged'"),
        ({"teacher_options": {"rehearsal": 0}}, "under their teacher's name"),
        ({"steps": "1000"}, "steps must be a whole number"),
    ],
)
def test_a_problems_own_mistakes_are_explained(changes, message, tmp_path):
    with pytest.raises(currl.CurrlError, match=message):
        currl.train(replace(load_problem("hallway"), **changes), out=tmp_path)


def test_compare_does_not_ignore_a_single_teacher(tmp_path):
    with pytest.raises(currl.CurrlError, match=r"teachers=\['staged'\]"):
        currl.compare("hallway", teacher="staged", out=tmp_path)


def test_a_file_without_its_ending_is_suggested(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lander.py").touch()
    with pytest.raises(currl.CurrlError, match=r"Did you mean lander\.py"):
        load("lander")


def test_a_data_set_is_not_trained_under_the_name_of_a_method_that_it_lacks(tmp_path):
    with pytest.raises(currl.CurrlError, match="progressive works on environments"):
        currl.train("addition", teacher="progressive", out=tmp_path)
