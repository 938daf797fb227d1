"""What SP-DTL is compared with.

`SPKC` (Yu et al. 2020) and `MTLSTWSVM` (Mei and Xu 2019) are the paper's baselines. Both are
reconstructions from their descriptions, and have not been checked against their authors' code.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.sparse.linalg import lsqr
from sklearn.cluster import kmeans_plusplus
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from currl.errors import check_number
from currl.supervised.machines import KernelMachine, Model, task_blocks, with_constant
from currl.supervised.multitask import MultiTaskClassifier
from currl.supervised.sp_dtl import SPDTL, TINY, MultiTaskSVC, centroid_model
from currl.tasks import Index, TaskSpace
from currl.teachers.self_paced import SelfPacedSoft


class MultiTaskCentroids(MultiTaskSVC):
    """SP-DTL's starting point on its own: the difference of the class means, cut at its midpoint."""

    def __init__(self, *, coupling: float = 1.0, kernel: str = "linear", gamma: float | None = None) -> None:
        super().__init__(coupling=coupling, kernel=kernel, gamma=gamma)

    def _fit(self, x: Any, signs: np.ndarray, tasks: np.ndarray) -> None:
        design, _ = self._design(x, tasks)
        self.model_, midpoints = centroid_model(self.machine_, design, signs, tasks, np.arange(len(signs)))
        shared = self.machine_.decide(self.model_, x, np.full(len(signs), -1))
        # The last entry, at −1, is for new tasks.
        self.midpoints_ = np.append(midpoints, (shared[signs > 0].mean() + shared[signs < 0].mean()) / 2)

    def _decide(self, x: Any, tasks: np.ndarray) -> np.ndarray:
        return super()._decide(x, tasks) - self.midpoints_[tasks]


class PrintedObjective(SPDTL):
    """SP-DTL with the paper's own model step: every hinge loss counts, and chosen margins are rewarded.

    Its dual, with the task factor repaired, is max Σα − ½(α + p)ᵀQ(α + p) over 0 ≤ α ≤ C. No SVM library
    takes that form, so a generic solver gets the whole matrix Q: this is for small experiments.
    """

    def _solve(self, design: Any, signs: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Model:
        if isinstance(self.machine_, KernelMachine):
            kernel = design[np.ix_(rows, rows)]
        else:
            kernel = safe_sparse_dot(design[rows], design[rows].T, dense_output=True)
        signed = kernel * np.outer(signs[rows], signs[rows])

        def negated_dual(alphas: np.ndarray) -> tuple[float, np.ndarray]:
            margins = signed @ (alphas + weights)
            return (alphas + weights) @ margins / 2 - alphas.sum(), margins - 1

        limits = {"gtol": self.tol, "ftol": 0}  # the same test on the gradient as the SVM solvers'
        alphas = minimize(
            negated_dual,
            np.zeros(len(rows)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(0, self.C_),
            options=limits,
        ).x
        multipliers = np.zeros(len(signs))
        multipliers[rows] = (alphas + weights) * signs[rows]
        return self.machine_.combination(design, multipliers)


class SPKC(MultiTaskClassifier):
    """Self-paced k-means with two clusters a task, each labelled by majority vote.

    It uses labels only for that vote. A new task gets the label of the nearest of all centres.
    """

    def __init__(self, *, random_state: Any = 0) -> None:
        self.random_state = random_state

    def _fit(self, x: Any, signs: np.ndarray, tasks: np.ndarray) -> None:
        random_state = check_random_state(self.random_state)
        found = [
            _two_clusters(x[tasks == task], signs[tasks == task], random_state) for task in np.unique(tasks)
        ]
        self.centres_, self.votes_ = (np.concatenate(parts) for parts in zip(*found, strict=True))

    def _decide(self, x: Any, tasks: np.ndarray) -> np.ndarray:
        eligible = (tasks[:, None] == np.arange(len(self.votes_)) // 2) | (tasks[:, None] < 0)
        return self.votes_[np.where(eligible, _squared_distances(x, self.centres_), np.inf).argmin(axis=1)]


def _squared_distances(x: Any, centres: np.ndarray) -> np.ndarray:
    products = safe_sparse_dot(x, centres.T)
    return np.maximum(
        row_norms(x, squared=True)[:, None] - 2 * products + row_norms(centres, squared=True), 0
    )


def _two_clusters(x: Any, signs: np.ndarray, random_state: Any) -> tuple[np.ndarray, np.ndarray]:
    """The centres, and the mean sign of each one's members."""
    centres, _ = kmeans_plusplus(x, 2, random_state=random_state)
    teacher = SelfPacedSoft(TaskSpace(example=Index(len(signs))), seed=0)
    pool = teacher.space.from_codes(np.arange(len(signs))[:, None])
    for share in np.linspace(0.5, 1, 6).repeat(3):
        distances = _squared_distances(x, centres)
        teacher.tell(pool, -distances.min(axis=1))
        members = np.eye(2)[distances.argmin(axis=1)] * teacher.weights(share)[:, None]
        mass = members.sum(axis=0)[:, None]
        np.divide((x.T @ members).T, mass, out=centres, where=mass > 0)  # an empty cluster stays put
    members = np.eye(2)[_squared_distances(x, centres).argmin(axis=1)]
    return centres, signs @ members / np.maximum(members.sum(axis=0), 1)


class MTLSTWSVM(MultiTaskClassifier):
    """The multi-task least-squares twin SVM: a plane for each class of each task; the nearer plane wins.

    With A_t and B_t the rows of a class and of the other, and A all the A_t, its planes u₀ + u_t minimise

        ½‖A u₀‖² + (rho/2T) Σ‖A_t u_t‖² + (c/2) Σ‖B_t(u₀ + u_t) ± 1‖² + (epsilon/2)‖u‖²
    """

    def __init__(self, c: float = 1.0, *, epsilon: float = 1.0, rho: float = 1.0, tol: float = 1e-4) -> None:
        self.c = c
        self.epsilon = epsilon
        self.rho = rho
        self.tol = tol

    def _blocks(self, x: Any, tasks: np.ndarray) -> tuple[Any, Any]:
        shared = sparse.csr_matrix(with_constant(x, 1.0))
        return shared, task_blocks(shared, tasks, len(self.tasks_))

    def _fit(self, x: Any, signs: np.ndarray, tasks: np.ndarray) -> None:
        # The rows of a least-squares system carry the square roots of the objective's weights.
        push = np.sqrt(check_number("c", self.c, TINY))
        damping = np.sqrt(check_number("epsilon", self.epsilon, TINY))
        closeness = np.sqrt(check_number("rho", self.rho, 0) / len(self.tasks_))
        tol = check_number("tol", self.tol, 0)
        shared, own = self._blocks(x, tasks)
        planes = []
        for sign in (-1, 1):
            near, far = signs == sign, signs != sign
            blocks = [
                [shared[near], None],
                [None, closeness * own[near]],
                [push * shared[far], push * own[far]],
            ]
            targets = np.repeat([0, -sign * push], [2 * np.count_nonzero(near), np.count_nonzero(far)])
            planes.append(lsqr(sparse.bmat(blocks, format="csr"), targets, damping, tol, tol)[0])
        self.planes_ = np.column_stack(planes)  # (coefficients, 2): the negative class's, then the positive's

    def _decide(self, x: Any, tasks: np.ndarray) -> np.ndarray:
        offsets = np.abs(sparse.hstack(self._blocks(x, tasks), format="csr") @ self.planes_)
        return offsets[:, 0] - offsets[:, 1]
