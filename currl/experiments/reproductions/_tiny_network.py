"""The one-hidden-layer network of Sun and Dai's experiments, trained by SciPy's Levenberg–Marquardt.

For a few dozen weights that is many times faster than a gradient method, which lets a reproduction
afford a hundred seeds. The paper trains by annealed conjugate gradient, and gives no settings for it.
"""

from typing import Self

import numpy as np
from scipy.optimize import leastsq
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin

ITERATIONS = 150
RESTARTS = 5
INITIAL_SPREAD = 0.7


class TinyNetwork(RegressorMixin, BaseEstimator):
    """Tanh hidden units and a logistic output. Each `fit` goes on from the last weights.

    It minimises the sum of squared errors plus `decay` × the sum of squared weights, and starts afresh
    if the mean squared error stays above `tolerance`. `gradients_` counts the gradients of single
    examples that all fits have evaluated.
    """

    def __init__(
        self, hidden: int = 4, tolerance: float = 1e-3, decay: float = 0.0, random_state: int | None = None
    ) -> None:
        self.hidden = hidden
        self.tolerance = tolerance
        self.decay = decay
        self.random_state = random_state

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        size = (x.shape[1] + 2) * self.hidden + 1
        if not hasattr(self, "weights_"):
            self.rng_ = np.random.default_rng(self.random_state)
            self.weights_ = self.rng_.normal(0, INITIAL_SPREAD, size)
            self.gradients_ = 0
        inputs, penalty = _with_ones(x), np.sqrt(self.decay) * np.eye(size)

        def residuals(weights: np.ndarray) -> np.ndarray:
            return np.concatenate([self._forward(weights, inputs)[1] - y, penalty @ weights])

        def jacobian(weights: np.ndarray) -> np.ndarray:
            self.gradients_ += len(y)
            hidden, output = self._forward(weights, inputs)
            slope = (output * (1 - output))[:, None]
            back = slope * weights[-self.hidden - 1 : -1] * (1 - hidden**2)
            first_layer = (inputs[:, :, None] * back[:, None, :]).reshape(len(y), -1)
            return np.concatenate([np.concatenate([first_layer, slope * hidden, slope], axis=1), penalty])

        # Unit scales and a short first step keep the units from saturating at once.
        options = {
            "maxfev": ITERATIONS,
            "ftol": 1e-3,
            "diag": np.ones(size),
            "factor": 0.1,
            "full_output": True,
        }
        best_error = np.inf
        for restart in range(1 + RESTARTS):
            start = self.rng_.normal(0, INITIAL_SPREAD, size) if restart else self.weights_
            with np.errstate(all="ignore"):  # SciPy also inverts the curvature, which may be singular
                weights = leastsq(residuals, start, Dfun=jacobian, **options)[0]
            error = np.square(residuals(weights)[: len(y)]).mean()
            if error < best_error:
                best_error, self.weights_ = error, weights
            if error < self.tolerance:
                break
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self._forward(self.weights_, _with_ones(x))[1]

    def _forward(self, weights: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.tanh(inputs @ weights[: -self.hidden - 1].reshape(-1, self.hidden))
        return hidden, expit(hidden @ weights[-self.hidden - 1 : -1] + weights[-1])


def _with_ones(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x, np.ones(len(x))])
