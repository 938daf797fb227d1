"""SP-DTL, the self-paced multi-task transfer SVM, and the plain multi-task SVM that it extends.

With hinge losses ℓ and choices p ∈ {0, 1}, of which n_t fall in task t of m_t examples, it minimises

    ½‖w₀‖² + (coupling/2) Σ_t ‖v_t‖² + C [ Σ p(ℓ − λ) + μ Σ_t √(n_t/m_t) ]

by turns over the weights and over p, while λ rises in stages. The self-paced teachers choose p.

Departures from the printed paper:
- It charges the hinge loss to all examples and rewards the margins of the chosen ones without bound, so
  left-out examples still train. We weight the hinge by p. `PrintedObjective` keeps the printed form.
- Its dual applies (1 + coupling)/coupling to every pair of examples. That belongs to same-task pairs only.
- It gives no selection rule, start, pace or stopping rule. Those, the class floor, the bias and the sign
  and scale of μ are ours. The last stage is the plain SVM, so any gain comes from stopping before it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms

from currl.errors import CurrlError, check_integer, check_number, unknown
from currl.supervised.machines import KernelMachine, LinearMachine, Machine, Model
from currl.supervised.multitask import MultiTaskClassifier, held_out_margins, smooth_accuracy
from currl.tasks import Index, TaskSpace
from currl.teachers.self_paced import SelfPaced, SelfPacedDiverse, SelfPacedSoft

TINY = 1e-12
SHARE_SLACK = 0.05  # half of the default step between stages
KERNELS = ("linear", "rbf", "poly", "cosine", "laplacian", "sigmoid")


class MultiTaskSVC(MultiTaskClassifier):
    """The plain multi-task SVM.

    A large `coupling` ties the tasks together. The bias is a constant feature, `bias` times as long as a
    typical row. `kernel` names a scikit-learn kernel, and `gamma` defaults to its "scale" rule.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        coupling: float = 1.0,
        kernel: str = "linear",
        gamma: float | None = None,
        bias: float = 0.3,
        tol: float = 0.1,
        random_state: Any = 0,
    ) -> None:
        self.C = C
        self.coupling = coupling
        self.kernel = kernel
        self.gamma = gamma
        self.bias = bias
        self.tol = tol
        self.random_state = random_state

    def _design(self, x: Any, tasks: np.ndarray) -> tuple[Any, int]:
        """Set up `machine_`; return the mapped training rows and a seed."""
        if self.kernel not in KERNELS:
            raise unknown("kernel", self.kernel, KERNELS)
        coupling, bias = check_number("coupling", self.coupling, TINY), check_number("bias", self.bias, 0)
        tol = check_number("tol", self.tol, TINY)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        mean_square = row_norms(x, squared=True).mean() or 1.0
        self.machine_: Machine
        if self.kernel == "linear":
            self.machine_ = LinearMachine(len(self.tasks_), coupling, bias * np.sqrt(mean_square), tol, seed)
        else:
            total_variance = mean_square - x.shape[1] * x.mean() ** 2
            gamma = 1 / max(total_variance, TINY) if self.gamma is None else self.gamma
            gamma = check_number("gamma", gamma, 0)
            self.machine_ = KernelMachine(x, tasks, coupling, bias, tol, metric=self.kernel, gamma=gamma)
        return self.machine_.design(x, tasks), seed

    def _fit(self, x: Any, signs: np.ndarray, tasks: np.ndarray) -> None:
        costs = np.full(len(signs), check_number("C", self.C, TINY))
        design, _ = self._design(x, tasks)
        self.model_ = self.machine_.solve(design, signs, costs)

    def _decide(self, x: Any, tasks: np.ndarray) -> np.ndarray:
        return self.machine_.decide(self.model_, x, tasks)


class SPDTL(MultiTaskSVC):
    """The self-paced multi-task SVM: it learns from the easy examples, and leaves out likely wrong labels.

    λ is the quantile `share` of the losses, for `stages` shares from `start` up to 1. `stop` is the last
    share to reach, or "validate" to choose it by `cv`-fold validation on the training labels. `mu` > 0
    takes easy tasks first and `mu` < 0 spreads the choice over tasks. Every class of every task keeps
    `floor * share` of its examples. `soft` weights examples by 1 − loss/λ. The rest is as in `MultiTaskSVC`.

    After `fit`, `share_` is the stage stopped at, `weights_` is p there, and `validation_scores_` has one
    score for each of `shares_`, or is None.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        coupling: float = 1.0,
        mu: float = 0.0,
        start: float = 0.5,
        stages: int = 6,
        stop: float | str = "validate",
        alternations: int = 3,
        floor: float = 1.0,
        soft: bool = False,
        kernel: str = "linear",
        gamma: float | None = None,
        bias: float = 0.3,
        cv: int = 5,
        tol: float = 0.1,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            C,
            coupling=coupling,
            kernel=kernel,
            gamma=gamma,
            bias=bias,
            tol=tol,
            random_state=random_state,
        )
        self.mu = mu
        self.start = start
        self.stages = stages
        self.stop = stop
        self.alternations = alternations
        self.floor = floor
        self.soft = soft
        self.cv = cv

    def _fit(self, x: Any, signs: np.ndarray, tasks: np.ndarray) -> None:
        self.C_ = check_number("C", self.C, TINY)
        start = check_number("start", self.start, 0.01, 1)
        self.shares_ = np.linspace(start, 1, check_integer("stages", self.stages, 2)).round(9)
        if self.stop != "validate":
            stop = check_number('stop, unless it is "validate",', self.stop, start, 1)
            self.shares_ = np.append(self.shares_[self.shares_ < stop], stop)
        design, seed = self._design(x, tasks)

        def decisions(rows: np.ndarray) -> list[np.ndarray]:
            return [model(design) for model, _ in self._stages(design, signs, tasks, rows)]

        margins = (
            held_out_margins(decisions, signs, tasks, self.cv, seed) if self.stop == "validate" else None
        )
        self.validation_scores_ = None if margins is None else smooth_accuracy(margins)
        self.models_, weights = zip(*self._stages(design, signs, tasks, np.arange(len(signs))), strict=True)
        best = -1 if margins is None else _best_stage(self.shares_, margins)
        self.share_, self.model_, self.weights_ = float(self.shares_[best]), self.models_[best], weights[best]

    def staged_decision_function(self, X: Any, tasks: Any = None) -> Iterator[np.ndarray]:
        """The decision values after each of `shares_`."""
        X, codes = self._checked(X, tasks)
        return (self.machine_.decide(model, X, codes) for model in self.models_)

    def _stages(
        self, design: Any, signs: np.ndarray, tasks: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[Model, np.ndarray]]:
        """The model and the weights of `rows` at the end of each stage, training on `rows` only."""
        teacher = self._teacher(signs[rows], tasks[rows])
        pool = teacher.space.from_codes(np.arange(len(rows))[:, None])
        # An SVM fitted to everything has learnt the wrong labels too, so centroids judge the first stage.
        model, midpoints = centroid_model(self.machine_, design, signs, tasks, rows)
        margins = ((model(design) - midpoints[tasks]) * signs)[rows]
        margins /= np.abs(margins).max() or 1
        weights = np.zeros(len(rows))
        for share in self.shares_:
            threshold = np.quantile(np.maximum(1 - margins, 0), share) + 1e-6
            for _ in range(check_integer("alternations", self.alternations, 1)):
                # The second term orders the examples whose loss is zero.
                teacher.tell(pool, 1e-9 * np.tanh(margins) - np.maximum(1 - margins, 0))
                # At share 1 a refit must not push the hardest example back out.
                chosen = teacher.weights(
                    share, max(threshold, 1 - margins.min() + 1e-6) if share == 1 else threshold
                )
                if np.array_equal(chosen, weights):
                    break
                weights = chosen
                model = self._solve(design, signs, rows, weights)
                margins = (model(design) * signs)[rows]
            yield model, weights

    def _teacher(self, signs: np.ndarray, tasks: np.ndarray) -> SelfPaced:
        space = TaskSpace(example=Index(len(signs), groups=tasks))
        floor, classes = check_number("floor", self.floor, 0.01, 1), 2 * tasks + (signs > 0)
        if not check_number("mu", self.mu):
            return (SelfPacedSoft if self.soft else SelfPaced)(space, seed=0, floor=floor, classes=classes)
        if self.soft:
            raise CurrlError("mu needs hard weights. Set mu=0 or soft=False.")
        gamma = -self.mu / np.sqrt(np.unique(tasks, return_counts=True)[1])
        return SelfPacedDiverse(space, seed=0, floor=floor, classes=classes, gamma=gamma)

    def _solve(self, design: Any, signs: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Model:
        costs = np.zeros(len(signs))
        # A soft weight of zero at the floor could otherwise leave the solver one class.
        costs[rows] = self.C_ * (np.maximum(weights, 1e-9) if self.soft else weights)
        return self.machine_.solve(design, signs, costs)


def _best_stage(shares: np.ndarray, margins: np.ndarray) -> int:
    """The stage that validates best, the last of equals, among those that do not leave out too much.

    No model predicts a flipped label, so the share of right labels is at least the best held-out accuracy.
    A stage well below that share would discard good examples, and can win only by chance.
    """
    plausible = shares >= (margins > 0).mean(axis=1).max() - SHARE_SLACK
    scores = np.where(plausible, smooth_accuracy(margins), -np.inf)
    return len(shares) - 1 - int(scores[::-1].argmax())


def centroid_model(
    machine: Machine, design: Any, signs: np.ndarray, tasks: np.ndarray, rows: np.ndarray
) -> tuple[Model, np.ndarray]:
    """The sum over tasks of the positive mean minus the negative mean, and each task's midpoint on it."""
    count = tasks.max() + 1
    cells = 2 * tasks[rows] + (signs[rows] > 0)
    sizes = np.bincount(cells, minlength=2 * count)
    shares = np.zeros(len(signs))  # of its class's mean; zero in a task that lacks a class
    shares[rows] = (sizes[cells ^ 1] > 0) / sizes[cells]
    model = machine.combination(design, shares * signs)
    return model, np.bincount(tasks, shares * model(design), count) / 2
