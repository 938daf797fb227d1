"""The multi-task SVM, mapped onto scikit-learn's solvers.

Task t has the weights w₀ + v_t. With example weights p, the model minimises

    ½‖w₀‖² + (coupling/2) Σ_t ‖v_t‖² + C Σ_i pᵢ max(0, 1 − yᵢ f(xᵢ))

which is an ordinary SVM on the kernel (1 + [same task]/coupling) · K. Here signs are ±1, and a task is
its position among the training tasks, or −1 for a new one, which w₀ alone predicts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.metrics import pairwise_kernels
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import gen_batches

from currl.errors import CurrlError

MAX_KERNEL_EXAMPLES = 20_000  # a 3.2 GB kernel matrix


def with_constant(x: Any, constant: float) -> Any:
    column = np.full((x.shape[0], 1), constant)
    return sparse.hstack([x, column], format="csr") if sparse.issparse(x) else np.hstack([x, column])


def task_blocks(x: Any, tasks: np.ndarray, count: int) -> sparse.csr_matrix:
    """[0, ..., x, ..., 0]: each row in its task's block of `count`; a new task's row is empty."""
    x = sparse.csr_matrix(x)
    owners = np.repeat(tasks, np.diff(x.indptr))
    entries = (x.data * (owners >= 0), x.indices + np.maximum(owners, 0) * x.shape[1], x.indptr)
    return sparse.csr_matrix(entries, shape=(x.shape[0], count * x.shape[1]))


@dataclass
class Model:
    """f = design @ coefficients + intercept, where a machine's `design` maps the rows."""

    coefficients: np.ndarray
    intercept: float = 0.0

    def __call__(self, design: Any) -> np.ndarray:
        return design @ self.coefficients + self.intercept


class LinearMachine:
    """Maps x to [x, 0, ..., x/√coupling, ..., 0], with a constant feature for each block's bias."""

    def __init__(self, count: int, coupling: float, constant: float, tol: float, seed: int) -> None:
        self.count, self.coupling, self.constant = count, coupling, constant
        self._options = {
            "loss": "hinge",
            "dual": True,
            "fit_intercept": False,
            "tol": tol,
            "random_state": seed,
        }

    def design(self, x: Any, tasks: np.ndarray) -> Any:
        x = sparse.csr_matrix(with_constant(x, self.constant))
        return sparse.hstack([x, task_blocks(x, tasks, self.count) / np.sqrt(self.coupling)], format="csr")

    def combination(self, design: Any, multipliers: np.ndarray) -> Model:
        """The model Σ multipliersᵢ φ(xᵢ) over the training rows."""
        return Model(design.T @ multipliers)

    def solve(self, design: Any, signs: np.ndarray, costs: np.ndarray) -> Model:
        """The SVM in which example i's hinge loss costs `costs[i]`, which is C·pᵢ."""
        rows = np.flatnonzero(costs)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return Model(LinearSVC(**self._options).fit(design[rows], signs[rows], costs[rows]).coef_[0])

    def decide(self, model: Model, x: Any, tasks: np.ndarray) -> np.ndarray:
        return model(self.design(x, tasks))


class KernelMachine:
    """Maps x to its multi-task kernel with the training rows. SVC adds one unpenalised bias."""

    def __init__(
        self, x: Any, tasks: np.ndarray, coupling: float, constant: float, tol: float, **kernel: Any
    ) -> None:
        if x.shape[0] > MAX_KERNEL_EXAMPLES:
            raise CurrlError(
                f"A kernel matrix of {x.shape[0]:,} examples is too large; the limit is "
                f"{MAX_KERNEL_EXAMPLES:,}. Use kernel='linear', on Nystroem features if need be."
            )
        self.x, self.tasks, self.coupling, self.constant = x.copy(), tasks, coupling, constant
        self._tol, self._kernel = tol, kernel

    def design(self, x: Any, tasks: np.ndarray) -> np.ndarray:
        kernel = pairwise_kernels(x, self.x, filter_params=True, **self._kernel)
        kernel += self.constant**2
        return np.multiply(kernel, 1 + 1 / self.coupling, out=kernel, where=tasks[:, None] == self.tasks)

    def combination(self, design: np.ndarray, multipliers: np.ndarray) -> Model:
        return Model(multipliers)

    def solve(self, design: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> Model:
        rows = np.flatnonzero(costs)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svm = SVC(kernel="precomputed", tol=self._tol).fit(
                design[np.ix_(rows, rows)], signs[rows], costs[rows]
            )
        coefficients = np.zeros(len(signs))
        coefficients[rows[svm.support_]] = svm.dual_coef_[0]
        return Model(coefficients, svm.intercept_[0])

    def decide(self, model: Model, x: Any, tasks: np.ndarray) -> np.ndarray:
        batches = gen_batches(len(tasks), 1024)
        return np.concatenate([model(self.design(x[rows], tasks[rows])) for rows in batches])


Machine = LinearMachine | KernelMachine
