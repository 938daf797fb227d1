import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from currl import CurrlError
from currl.experiments.reproductions._tiny_network import TinyNetwork
from currl.supervised import select_exemplars

X = np.stack(np.meshgrid(*[np.linspace(-1.6, 1.6, 20)] * 2), axis=-1).reshape(-1, 2)
XOR = ((X[:, 0] > 0) ^ (X[:, 1] > 0)).astype(int)


def network(outputs):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, outputs))


def test_selectors_need_fewer_xor_points_than_random_picks():
    def needed(selector):
        runs = [select_exemplars(TinyNetwork(), X, XOR, selector=selector, seed=seed) for seed in range(5)]
        assert all(np.mean((run.model.predict(X) - XOR) ** 2) < 0.01 for run in runs)
        return np.median([len(run.indices) for run in runs])

    assert needed("greedy") < needed("genetic") < needed("random") / 2


@pytest.mark.parametrize("outputs", ["logits", "numbers"])
def test_a_torch_module_is_trained_on_a_copy(outputs):
    module = network(2) if outputs == "logits" else network(1).append(torch.nn.Sigmoid())
    before, generator = module[0].weight.clone(), torch.get_rng_state()
    selection = select_exemplars(module, torch.tensor(X), torch.tensor(XOR))
    values = selection.model(torch.tensor(X).float())
    predicted = values.argmax(1) if outputs == "logits" else values[:, 0] > 0.5
    assert selection.converged
    assert len(selection.indices) < 100
    assert np.mean(predicted.numpy() == XOR) > 0.97
    assert torch.equal(module[0].weight, before)
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_training_function_sees_the_growing_set():
    sizes = []
    selection = select_exemplars(network(2), X, XOR, budget=10, train=lambda _, x, y: sizes.append(len(x)))
    assert sizes == selection.sizes == [4, 8, 10]
    assert not selection.converged


@pytest.mark.parametrize(
    "model", [SVC(C=100), KNeighborsClassifier(weights="distance"), DecisionTreeClassifier()]
)
def test_estimators_with_and_without_probabilities_and_text_labels(model):
    labels = np.array(["same", "different"])[XOR]
    selection = select_exemplars(model, X, labels, tolerance=0.02)
    assert len(set(selection.indices)) == len(selection.indices) < 200
    assert selection.model.score(X, labels) > 0.97
    assert np.array_equal(select_exemplars(model, X, labels, tolerance=0.02).indices, selection.indices)


def test_a_plane_takes_one_round_and_the_error_is_the_pools():
    y = X @ [[1, 2], [3, 4]]
    selection = select_exemplars(LinearRegression(), X, y, tolerance=1e-9)
    assert selection.sizes == [4]
    curved = select_exemplars(LinearRegression(), X, X[:, 0] ** 2, budget=8)
    assert curved.pool_errors[-1] == pytest.approx(np.mean((curved.model.predict(X) - X[:, 0] ** 2) ** 2))


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_matrix])
def test_wide_digits_beat_random_ones(form):
    x, y = load_digits(return_X_y=True)
    x = np.hstack([x, x]) / 16

    def accuracy(selector):
        options = {"budget": 100, "per_round": 10, "selector": selector}
        selection = select_exemplars(LogisticRegression(max_iter=500), form(x[:1200]), y[:1200], **options)
        return selection.model.score(x[1200:], y[1200:])

    assert accuracy("greedy") > accuracy("random") + 0.02


def test_text_columns_need_numeric_features():
    frame = pd.DataFrame({"side": np.where(X[:, 0] > 0, "right", "left"), "height": X[:, 1]})
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["side"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, DecisionTreeClassifier())
    with pytest.raises(CurrlError, match="not numeric"):
        select_exemplars(model, frame, XOR)
    assert select_exemplars(model, frame, XOR, features=X).model.score(frame, XOR) > 0.99


def test_missing_values_are_for_the_model_to_take_or_refuse():
    x = np.column_stack([X, np.where(np.arange(400) % 7, 1, np.nan)])
    assert select_exemplars(DecisionTreeClassifier(), x, XOR).converged
    with pytest.raises(CurrlError, match="NaN"):
        select_exemplars(LogisticRegression(), x, XOR)
    with pytest.raises(CurrlError, match="loss on example 0 is NaN"):
        select_exemplars(torch.nn.Linear(3, 2), x, XOR)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.ones(400)}, "one class"),
        ({"y": np.append(XOR[1:], np.nan)}, "example 399 is NaN"),
        ({"y": XOR[1:]}, "400 examples"),
        ({"x": np.vstack([X[1:], [np.inf, 0]])}, "399 has an infinite"),
        ({"selector": "gready"}, "Did you mean 'greedy'"),
        ({"selector": "uniform"}, "Unknown selector"),
        ({"selector_options": {"population": 3}}, "Unknown greedy option"),
        ({"model": SVC}, "torch module or a scikit-learn estimator"),
        ({"model": KNeighborsClassifier(), "budget": 4}, "too few"),
        ({"model": torch.nn.Linear(5, 2)}, "cannot take x"),
        ({"model": torch.nn.Linear(2, 2), "y": XOR + 1}, "labels must be 0 to 1"),
        ({"train": print}, "for torch modules"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(CurrlError, match=message):
        select_exemplars(**{"model": SVC(), "x": X, "y": XOR, **changes})
