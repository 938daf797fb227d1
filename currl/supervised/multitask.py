"""The interface of the multi-task classifiers, and their validation on labels that may be wrong."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.model_selection import ParameterGrid
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from currl.errors import CurrlError, check_integer


class MultiTaskClassifier(ClassifierMixin, BaseEstimator):
    """What the binary multi-task estimators share: `tasks=` names each row's task, by any labels."""

    def _fit(self, x: Any, signs: np.ndarray, tasks: np.ndarray) -> None:
        raise NotImplementedError

    def _decide(self, x: Any, tasks: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, tasks: Any = None) -> Self:
        """Learn all tasks at once. They share the two labels of y; without `tasks` there is one task."""
        try:
            X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
            check_classification_targets(y)
        except ValueError as error:
            raise CurrlError(str(error)) from None
        self.classes_, positive = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise CurrlError(f"y holds one class, {y[0]}. Give examples of two.")
        if len(self.classes_) > 2:
            raise CurrlError(
                f"Only binary classification is supported. y holds {len(self.classes_)} classes: give every "
                "task the same two labels, or wrap this estimator in OneVsRestClassifier."
            )
        self.tasks_, codes = np.unique(_task_labels(tasks, len(y)), return_inverse=True)
        lopsided = np.flatnonzero(np.bincount(codes, positive) % np.bincount(codes) == 0)
        if len(lopsided):
            raise CurrlError(
                f"Task {self.tasks_[lopsided[0]]} has one class only, {y[codes == lopsided[0]][0]}. Add "
                "examples of the other, or leave the task out: the shared weights then predict it."
            )
        self._fit(X, 2.0 * positive - 1, codes)
        return self

    def decision_function(self, X: Any, tasks: Any = None) -> np.ndarray:
        """Positive for `classes_[1]`. A task not seen in `fit` is predicted by what the tasks share."""
        return self._decide(*self._checked(X, tasks))

    def _checked(self, X: Any, tasks: Any) -> tuple[Any, np.ndarray]:
        check_is_fitted(self)
        try:
            X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        except ValueError as error:
            raise CurrlError(str(error)) from None
        if tasks is None:
            return X, np.full(X.shape[0], 0 if len(self.tasks_) == 1 else -1)
        known = {label: code for code, label in enumerate(self.tasks_.tolist())}
        labels, rows = np.unique(_task_labels(tasks, X.shape[0]), return_inverse=True)
        return X, np.array([known.get(label, -1) for label in labels.tolist()])[rows]

    def predict(self, X: Any, tasks: Any = None) -> np.ndarray:
        positive = self.decision_function(X, tasks) > 0
        return self.classes_[positive.astype(int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, tasks: Any = None) -> float:
        return accuracy_score(y, self.predict(X, tasks), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags


def _task_labels(tasks: Any, rows: int) -> np.ndarray:
    labels = np.zeros(rows, int) if tasks is None else np.asarray(tasks)
    if labels.shape != (rows,):
        raise CurrlError(f"tasks needs one label for each of the {rows} rows, not the shape {labels.shape}.")
    if (labels != labels).any() or (labels.dtype == object and None in labels):
        raise CurrlError("Some tasks are missing (NaN or None). Give every row its task.")
    return labels


def held_out_margins(
    decisions: Callable[[np.ndarray], list[np.ndarray]],
    signs: np.ndarray,
    tasks: np.ndarray,
    folds: int,
    seed: int,
) -> np.ndarray | None:
    """Cross-validated margins, (candidates, examples), or None if a class is too small to split.

    `decisions(rows)` trains every candidate on `rows` and returns its decision values for all rows.
    """
    folds = min(check_integer("cv", folds, 2), len(signs))
    if min(np.count_nonzero(signs > 0), np.count_nonzero(signs < 0)) < 2:
        return None
    # Dealing the rows out in this order stratifies by class and task, however few a task has.
    order = np.lexsort((np.random.default_rng(seed).random(len(signs)), tasks, signs))
    held_out = [order[fold::folds] for fold in range(folds)]
    parts = [(np.array(decisions(np.setdiff1d(order, rows))) * signs)[:, rows] for rows in held_out]
    return np.hstack(parts)


def smooth_accuracy(margins: np.ndarray) -> np.ndarray:
    """Each candidate's mean of tanh(2 × margin / RMS margin).

    As with accuracy, flipping labels at random shrinks every candidate's expected score by the same
    factor, so noisy labels rank candidates as clean ones would. This score varies less.
    """
    spread = np.sqrt(np.square(margins).mean(axis=1, keepdims=True))
    return np.tanh(2 * margins / np.where(spread > 0, spread, 1)).mean(axis=1)


def tuned(
    estimator: MultiTaskClassifier,
    grid: Mapping[str, Sequence[Any]],
    x: Any,
    signs: np.ndarray,
    tasks: np.ndarray,
) -> MultiTaskClassifier:
    """A fitted copy with the settings from `grid` that have the best `smooth_accuracy` over five folds."""
    candidates = [clone(estimator).set_params(**settings) for settings in ParameterGrid(grid)]

    def decisions(rows: np.ndarray) -> list[np.ndarray]:
        return [
            each.fit(x[rows], signs[rows], tasks[rows]).decision_function(x, tasks) for each in candidates
        ]

    margins = held_out_margins(decisions, signs, tasks, folds=5, seed=0) if candidates[1:] else None
    return candidates[0 if margins is None else smooth_accuracy(margins).argmax()].fit(x, signs, tasks)
