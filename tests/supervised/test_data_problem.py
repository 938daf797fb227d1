import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

import currl
from currl import CurrlError, DataProblem
from currl.cli import main
from currl.wrappers.teacher_log import TeacherLog

X = np.random.default_rng(0).normal(size=(300, 4))
Y = X[:, :3].argmax(axis=1)
SMALL = {"batch_size": 20, "round_batches": 2, "learning_rate": 0.05}


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr(TeacherLog, "pictures", lambda log: {})  # drawing takes longer than these runs


def network():
    return nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 3))


def make(model=network, x=X, y=Y, **settings):
    settings = {"steps": 1200, "teacher": "uniform", "learner_options": SMALL} | settings
    return DataProblem(model, (x[:200], y[:200]), (x[200:], y[200:]), **settings)


def trained(problem, steps=None):
    training = problem.start(0)
    training.run(steps or problem.steps, lambda: None)
    return training


def scores_of(training):
    return training.evaluate(training.problem.evaluation_tasks(1000, np.random.default_rng(0)), 0)[0]


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def test_a_run_is_scored_on_every_test_example_and_logged(tmp_path):
    result = currl.train(make(threshold=0.8), out=tmp_path, eval_every_steps=400)
    model = network().eval()
    model.load_state_dict(torch.load(tmp_path / "model.pt"))
    assert result.score == np.mean(model(torch.tensor(X[200:]).float()).argmax(1).numpy() == Y[200:]) > 0.8
    assert (result.steps, result.episodes_evaluated) == (1200, 100) and result.solved_at is not None
    tags = EventAccumulator(str(tmp_path)).Reload().Tags()
    assert {"train/loss", "target/score", "teacher/mean_score"} <= set(tags["scalars"])
    assert currl.evaluate(tmp_path, problem=make())["score"] == result.score


@pytest.mark.parametrize(
    ("teacher", "learner"), [("self-paced", "adam"), ("auto", "sgd"), ("uniform", "muon")]
)
def test_a_resumed_run_is_bit_identical_however_often_it_is_evaluated(teacher, learner, tmp_path):
    problem = make(teacher=teacher, learner=learner, learner_options=SMALL | {"half_life_steps": 500})
    currl.train(problem, out=tmp_path / "whole", eval_every_steps=200)
    currl.train(problem, out=tmp_path / "parts", steps=500, eval_every_steps=700)
    currl.resume(tmp_path / "parts", steps=1200, problem=problem)
    assert same_weights(*(torch.load(tmp_path / name / "model.pt") for name in ("whole", "parts")))


def test_the_command_compares_teachers_on_digits(tmp_path):
    options = ["--teachers", "uniform,self-paced", "--seeds", "1", "--until", "0.8", "--workers", "1"]
    main(["compare", "digits", *options, "--out", str(tmp_path)])
    summary = json.loads((tmp_path / "summary.json").read_text())["teachers"]
    assert all(0 < summary[name]["solved_at"][0] < 20_000 for name in ("uniform", "self-paced"))


class MarksOddExamples(currl.Teacher):
    def __init__(self, space, *, seed=None, target=None, only_odd=False):
        super().__init__(space, seed=seed, target=target)
        self.only_odd = only_odd

    def propose(self, n):
        examples = self.rng.integers(200, size=n) | self.only_odd
        return self.space.from_codes(examples[:, None]).marked(train=examples % 2 == 0)

    def observe(self, tasks, scores, **signals):
        self.heard = tasks["example"], scores


def test_examples_marked_for_scoring_are_told_but_never_trained_on(monkeypatch):
    monkeypatch.setattr(
        "currl.supervised.training.make_teacher",
        lambda name, space, seed, **options: MarksOddExamples(space, seed=seed, **options),
    )
    model = nn.Linear(4, 3)
    spoiled = np.where(np.arange(300) % 2, (Y + 1) % 3, Y)
    first, second = (trained(make(model, y=y), 200).model.state_dict() for y in (Y, spoiled))
    assert same_weights(first, second) and not same_weights(first, model.state_dict())

    options = {"teacher_options": {"uniform": {"only_odd": True}}, "learner_options": {"weight_decay": 1.0}}
    training = trained(make(model, **options), 1)
    assert same_weights(training.model.state_dict(), model.state_dict())
    examples, scores = training.teacher.heard
    outputs = model(torch.tensor(X[examples]).float()).log_softmax(1).detach().numpy()
    assert scores == pytest.approx(outputs[np.arange(len(examples)), Y[examples]], abs=1e-6)


def test_arrays_tables_and_data_sets_train_alike():
    data = TensorDataset(torch.tensor(X).float(), torch.tensor(Y))
    parts = Subset(data, range(200)), Subset(data, range(200, 300))
    problems = [
        make(x=pd.DataFrame(X), y=pd.Series(Y)),
        make(x=X[::-1].copy()[::-1], y=Y.astype(np.uint8)[:, None]),
        DataProblem(network, *parts, teacher="uniform", learner_options=SMALL),
    ]
    expected = trained(make(), 120).model.state_dict()
    assert all(same_weights(trained(each, 120).model.state_dict(), expected) for each in problems)


def test_real_targets_are_fitted_by_squared_error_without_broadcasting():
    assert -0.01 < scores_of(trained(make(lambda: nn.Linear(4, 1), y=X @ [1, 2, 0, -1]), 4000)).mean() <= 0


def test_a_loss_score_and_optimizer_of_ones_own(tmp_path):
    problem = make(
        lambda: nn.Linear(4, 1),
        y=X[:, 0] > 0,
        loss=lambda outputs, y: nn.functional.softplus(-outputs[:, 0] * (2.0 * y - 1)),
        score=lambda outputs, y: (outputs[:, 0] > 0) == y,
        optimizer=lambda parameters: torch.optim.RMSprop(parameters, lr=0.1),
        learner_options={"batch_size": 20},
    )
    assert currl.train(problem, out=tmp_path, eval_every_steps=1000).score > 0.9
    with pytest.raises(CurrlError, match="own optimizer, so set learning_rate there"):
        replace(problem, learner_options=SMALL)


def with_value(value, dtype=float):
    x = X.astype(dtype)
    x[7, 2] = value
    return x


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"x": with_value(np.nan)}, "row 7, column 2"),
        ({"x": with_value(None, object)}, "row 7, column 2"),
        ({"x": pd.DataFrame(with_value("tall", object))}, "not all numbers.*'tall'"),
        ({"y": np.array(["cat", "dog", "eel"])[Y]}, "Number any classes from 0"),
        ({"y": np.ones(300, int)}, "Every training example is of class 1"),
        ({"y": Y - 1}, "There is a class -1"),
        ({"y": Y + 1}, "numbered from 0 to 2"),
        ({"y": Y * 1.0}, "give them as integers"),
        ({"y": Y[:250]}, "100 inputs but 50 targets"),
        ({"x": X[:200], "y": Y[:200]}, "test has no examples"),
        ({"model": lambda: nn.Linear(4, 1)}, "one output a class"),
        ({"model": nn.ReLU}, "no parameters"),
        ({"model": lambda: "linear"}, "must return a torch module"),
        ({"loss": nn.CrossEntropyLoss()}, 'reduction="none"'),
        ({"loss": lambda outputs, y: outputs.sum(0)}, "3 numbers for 20 examples"),
        ({"loss": lambda outputs, y: outputs.argmax(1) != y}, "no gradient"),
        ({"score": lambda outputs, y: 0.5}, "one score for the whole batch"),
        ({"score": lambda outputs, y: y / 0 * 0}, "score of {'test_example': 0} is NaN"),
        ({"target": {"example": 3}}, "takes no target"),
        ({"learner": "ppo"}, "Choose from: adam, muon, sgd"),
        ({"learner_options": {"batchsize": 5}}, "Did you mean 'batch_size'"),
        ({"learner_options": {"batch_size": 0}}, "batch_size must be"),
        ({"learner_options": {"device": "abacus"}}, "Cannot use the device"),
    ],
)
def test_bad_input_is_refused_with_its_cause(settings, message):
    with pytest.raises(CurrlError, match=message):
        scores_of(trained(make(**settings), 1))


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (DataLoader(list(zip(X, Y, strict=True))), "give its .dataset"),
        (X, "as a tuple"),
        ([X, Y], "as a tuple"),
    ],
)
def test_data_of_another_shape_is_refused(train, message):
    with pytest.raises(CurrlError, match=message):
        DataProblem(network, train, (X, Y))


def test_a_nan_loss_names_its_example_and_spares_the_model():
    examples = list(zip(with_value(np.nan, np.float32), Y, strict=True))
    training = DataProblem(nn.Linear(4, 3), examples, (X, Y), learner_options=SMALL).start(0)
    with pytest.raises(CurrlError, match=r"loss of \{'example': 7\} is NaN"):
        training.run(400, lambda: None)
    assert training.model.weight.isfinite().all()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [(X.astype(int), "int64.*need float32"), (X[:, :3], r"shape \(\d+, 3\).*its layers")],
)
def test_inputs_that_the_model_cannot_take_are_described(inputs, message, tmp_path):
    with pytest.raises(CurrlError, match=message):
        currl.train(DataProblem(network, (inputs, Y), (inputs, Y)), out=tmp_path)
