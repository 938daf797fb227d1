"""A one-hidden-layer network that learns online to predict a number in 0..1 from a task."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numba import njit

from currl.state import Stateful
from currl.tasks import Choice, Index, TaskSpace

HIDDEN = 32
MINIBATCH = 16
MAX_CATEGORIES = 4096  # an Index beyond this is told apart by its features and groups alone
_INPUT_SCALE = 4.0  # features become -2..2

Inputs = tuple[
    np.ndarray, np.ndarray
]  # (n, numeric) float32, and (n, categorical) positions among categories


class TaskEncoder:
    """Ordered dimensions become numeric inputs. Each value of any other is a category."""

    def __init__(self, space: TaskSpace) -> None:
        self._numeric: list[tuple[slice, Callable[[np.ndarray], np.ndarray]]] = []
        self._categorical: list[
            tuple[int, int, np.ndarray | None]
        ] = []  # code column, first category, groups
        self.n_categories = 0
        for name, dimension in space.dimensions.items():
            column = space.columns[name]
            if isinstance(dimension, Index):
                if dimension.groups is not None:
                    self._add_categories(column, int(dimension.groups.max()) + 1, dimension.groups)
                if dimension.item_features is not None:
                    self._numeric.append((column, partial(_item_features, dimension.item_features)))
                elif dimension.size <= MAX_CATEGORIES:
                    self._add_categories(column, dimension.size)
            elif isinstance(dimension, Choice) and dimension.size > 2:
                self._add_categories(column, dimension.size)
            else:
                self._numeric.append((column, dimension.features))
        self.n_numeric = self(space.sample(1, 0).codes)[0].shape[1]

    def _add_categories(self, column: slice, count: int, groups: np.ndarray | None = None) -> None:
        self._categorical.append((column.start, self.n_categories, groups))
        self.n_categories += count

    def __call__(self, codes: np.ndarray) -> Inputs:
        numeric = np.hstack(
            [codes[:, :0], *(features(codes[:, column]) for column, features in self._numeric)]
        )
        categories = np.empty((len(codes), len(self._categorical)), np.int64)
        for position, (column, first, groups) in enumerate(self._categorical):
            values = codes[:, column].astype(np.int64)
            categories[:, position] = first + (values if groups is None else groups[values])
        return _centred(numeric), categories


def with_input(inputs: Inputs, values: np.ndarray | float) -> Inputs:
    """`inputs` with one more numeric input, whose `values` lie in 0..1."""
    numeric = np.empty((len(inputs[0]), inputs[0].shape[1] + 1), np.float32)
    numeric[:, :-1], numeric[:, -1] = inputs[0], (values - 0.5) * _INPUT_SCALE
    return numeric, inputs[1]


def _centred(features: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((features - 0.5) * _INPUT_SCALE, np.float32)


class ScoreModel(Stateful):
    state_fields = ("weights", "squares", "updates")

    def __init__(
        self, n_numeric: int, n_categories: int, rng: np.random.Generator, learning_rate: float
    ) -> None:
        self.learning_rate = learning_rate
        # Rows: output bias (one entry), output weights, hidden biases, numeric inputs, categories.
        self.weights = np.zeros((3 + n_numeric + n_categories, HIDDEN), np.float32)
        self.weights[2 : 3 + n_numeric] = rng.normal(0, 1 / np.sqrt(1 + n_numeric), (1 + n_numeric, HIDDEN))
        self.weights[3 + n_numeric :] = rng.normal(0, 0.5, (n_categories, HIDDEN))
        self.squares = np.zeros_like(self.weights)  # running mean squares of the gradients
        self.updates = np.zeros(len(self.weights), np.int64)

    def predict(self, inputs: Inputs, weights: np.ndarray | None = None) -> np.ndarray:
        """Strictly between 0 and 1. `weights` stand in for the model's own."""
        return _predict(self.weights if weights is None else weights, *inputs)

    def fit(self, inputs: Inputs, outcomes: np.ndarray) -> None:
        """One pass of RMSProp on the cross-entropy, in the given order. `outcomes` lie in 0..1."""
        _fit(self.weights, self.squares, self.updates, *inputs, outcomes, self.learning_rate)


def _item_features(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return table[codes[:, 0].astype(np.int64)]


@njit(cache=True, fastmath=True, inline="always")
def _forward(
    weights: np.ndarray, numeric: np.ndarray, categories: np.ndarray, i: int, hidden: np.ndarray
) -> float:
    n_numeric = numeric.shape[1]
    for unit in range(HIDDEN):
        hidden[unit] = weights[2, unit]
    for feature in range(n_numeric):
        value = numeric[i, feature]
        for unit in range(HIDDEN):
            hidden[unit] += value * weights[3 + feature, unit]
    for position in range(categories.shape[1]):
        row = 3 + n_numeric + categories[i, position]
        for unit in range(HIDDEN):
            hidden[unit] += weights[row, unit]
    logit = weights[0, 0]
    for unit in range(HIDDEN):
        hidden[unit] = max(hidden[unit], np.float32(0.1) * hidden[unit])  # leaky, so that no unit dies
        logit += hidden[unit] * weights[1, unit]
    return 1.0 / (1.0 + np.exp(-min(max(logit, -20.0), 20.0)))


@njit(cache=True, fastmath=True)
def _predict(weights: np.ndarray, numeric: np.ndarray, categories: np.ndarray) -> np.ndarray:
    hidden = np.empty(HIDDEN, np.float32)
    predictions = np.empty(len(numeric))
    for i in range(len(numeric)):
        predictions[i] = _forward(weights, numeric, categories, i, hidden)
    return predictions


@njit(cache=True, fastmath=True, error_model="numpy")
def _fit(
    weights: np.ndarray,
    squares: np.ndarray,
    updates: np.ndarray,
    numeric: np.ndarray,
    categories: np.ndarray,
    outcomes: np.ndarray,
    learning_rate: float,
) -> None:
    n_dense = 3 + numeric.shape[1]
    hidden = np.empty(HIDDEN, np.float32)
    # A minibatch touches the dense rows and a few category rows; `rows` says whose each gradient is.
    gradients = np.empty((n_dense + MINIBATCH * categories.shape[1], HIDDEN), np.float32)
    rows = np.arange(len(gradients))
    for start in range(0, len(numeric) - MINIBATCH + 1, MINIBATCH):
        gradients[:] = 0
        touched = n_dense
        for i in range(start, start + MINIBATCH):
            error = np.float32((_forward(weights, numeric, categories, i, hidden) - outcomes[i]) / MINIBATCH)
            gradients[0, 0] += error
            for unit in range(HIDDEN):
                gradients[1, unit] += error * hidden[unit]
                hidden[unit] = error * weights[1, unit] * np.float32(1.0 if hidden[unit] > 0 else 0.1)
                gradients[2, unit] += hidden[unit]
            for feature in range(numeric.shape[1]):
                value = numeric[i, feature]
                for unit in range(HIDDEN):
                    gradients[3 + feature, unit] += value * hidden[unit]
            for position in range(categories.shape[1]):
                rows[touched] = n_dense + categories[i, position]
                slot = n_dense
                while rows[slot] != rows[touched]:
                    slot += 1
                touched += slot == touched
                for unit in range(HIDDEN):
                    gradients[slot, unit] += hidden[unit]
        for slot in range(touched):
            row = rows[slot]
            updates[row] += 1
            blend = np.float32(max(1.0 / updates[row], 0.01))
            for unit in range(HIDDEN):
                gradient = gradients[slot, unit]
                squares[row, unit] += blend * (gradient * gradient + np.float32(1e-12) - squares[row, unit])
                step = gradient / (np.sqrt(squares[row, unit]) + np.float32(1e-3))
                weights[row, unit] -= np.float32(learning_rate) * step
