"""Grow a small training set until the model fits the whole pool (Sun and Dai).

Each round tells a teacher every example's squared error, adds the examples that it picks, and retrains.
Every label is needed, so this compresses a data set and saves no labelling.

Departures: training is by a library optimiser, L-BFGS for a torch module and an estimator's own `fit`,
in place of the paper's annealed conjugate gradient. Rounds get larger as the set grows, so that their
number is logarithmic; `growth=0` keeps them equal, as in the paper.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import gen_batches

from currl.errors import CurrlError, check_integer, check_number, unknown
from currl.supervised.pool_models import pool_model
from currl.tasks import Index, TaskSpace
from currl.teachers import TEACHERS, make_teacher
from currl.teachers.exemplars import ExemplarTeacher

if TYPE_CHECKING:
    from currl.supervised.pool_models import Train

UNEXPLAINED_VARIANCE = 0.04  # the default tolerance, as a share of the targets' variance
MAX_FEATURES = 64


class TooFewExemplars(CurrlError):
    """The budget ran out before the model could be fitted at all."""


@dataclass(frozen=True)
class Selection:
    indices: np.ndarray  # the exemplars, in the order they were picked
    model: Any  # a copy of the model, trained on them
    sizes: list[int]  # the number of exemplars after each round
    pool_errors: list[float]  # the pool's mean squared error after each round
    converged: bool  # False if the budget or the pool ran out first


def select_exemplars(
    model: Any,
    x: Any,
    y: Any,
    *,
    selector: str = "greedy",
    selector_options: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    stop: Callable[[Any], bool] | None = None,
    budget: int | None = None,
    per_round: int = 4,
    growth: float = 0.1,
    features: Any = None,
    train: Train | None = None,
    seed: int = 0,
) -> Selection:
    """Pick the examples of (x, y) that `model`, a torch module or scikit-learn estimator, needs.

    Parameters
    ----------
    selector, selector_options
        "greedy", "genetic", "top-error" or "random", and that teacher's options.
    tolerance
        Stop when the pool's mean squared error is below this. Default: 4% of the targets' variance.
    stop
        Also stop when `stop(trained_model)` is true.
    budget
        The most exemplars to pick.
    per_round, growth
        A round adds `per_round` examples, or `growth` times those so far if that is more.
    features
        What makes two examples alike, one row each. Default: x.
    train
        `train(module, x, y)` replaces L-BFGS for a torch module.
    """
    x, y = x.tocsr() if sparse.issparse(x) else x, _checked_targets(x, y)
    budget = len(y) if budget is None else min(check_integer("budget", budget, 1), len(y))
    per_round, growth = check_integer("per_round", per_round, 1), check_number("growth", growth, 0)
    learner = pool_model(model, x, y, check_integer("seed", seed, 0, 2**32 - 1), train)
    variance = float(learner.targets.var(axis=0).sum())
    tolerance = UNEXPLAINED_VARIANCE * variance if tolerance is None else tolerance
    tolerance = check_number("tolerance", tolerance, 0)

    name = "random-exemplars" if selector == "random" else selector
    if name not in TEACHERS or not issubclass(TEACHERS[name], ExemplarTeacher):
        raise unknown("selector", selector, ["greedy", "genetic", "top-error", "random"])
    compares_examples = name not in ("random-exemplars", "top-error")
    features = _dense_features(x if features is None else features) if compares_examples else None
    space = TaskSpace(example=Index(len(y), features))
    del features  # the index holds its own copy
    teacher = make_teacher(name, space, seed, **(selector_options or {}))
    pool = space.from_codes(np.arange(len(y))[:, None])

    chosen, sizes, pool_errors = np.empty(0, np.int64), [], []
    errors, converged = _finite(learner.errors()), False
    while not converged and len(chosen) < budget:
        teacher.tell(pool, -errors)
        count = min(max(per_round, int(growth * len(chosen))), budget - len(chosen))
        chosen = np.concatenate([chosen, teacher.ask(count)["example"]])
        learner.fit(chosen, tolerance / 10)
        errors = _finite(learner.errors())
        sizes.append(len(chosen))
        pool_errors.append(float(errors.mean()))
        if learner.model is not None:
            converged = pool_errors[-1] < tolerance or (stop is not None and bool(stop(learner.model)))
    if learner.model is None:
        raise TooFewExemplars(
            f"The model cannot be fitted to the {len(chosen)} examples picked: they are too few for it, or "
            "of one class. Allow more."
        )
    return Selection(chosen, learner.model, sizes, pool_errors, converged)


def _checked_targets(x: Any, y: Any) -> np.ndarray:
    y = np.asarray(y.detach().cpu() if hasattr(y, "detach") else y)
    examples = x.shape[0] if hasattr(x, "shape") else len(x)
    if y.shape[:1] != (examples,) or examples < 2:
        raise CurrlError(
            f"x has {examples} examples and y has the shape {y.shape}. Give two or more, with a target each."
        )
    missing = (~np.isfinite(y) if y.dtype.kind == "f" else pd.isna(y)).reshape(examples, -1).any(axis=1)
    if missing.any():
        raise CurrlError(f"The target of example {missing.argmax()} is NaN or infinite. Leave it out.")
    if (y == y[0]).all():
        raise CurrlError(f"Every target is {y[0]}: with one class or value there is nothing to learn.")
    return y


def _dense_features(x: Any) -> np.ndarray:
    """At most `MAX_FEATURES` numbers an example, between which distances are about those of x.

    A Gaussian projection keeps distances, and bounds the memory and time that wide data would take.
    """
    x = x if sparse.issparse(x) else _numbers(x)
    projection = None
    if x.shape[1] > MAX_FEATURES:
        projection = np.random.default_rng(0).standard_normal((x.shape[1], MAX_FEATURES), np.float32)
    if sparse.issparse(x):
        return _dense_features(x.toarray() if projection is None else x @ projection)
    low, high = np.fmin.reduce(x).astype(float), np.fmax.reduce(x).astype(float)  # these skip NaN
    if np.isinf([low, high]).any():
        raise CurrlError(f"Example {np.isinf(x).any(axis=1).argmax()} has an infinite feature. Leave it out.")
    spread = np.where(high > low, high - low, 1)
    parts = []
    for rows in gen_batches(len(x), 1024):
        # A missing value counts as mid-range, for distances only: the model sees x as it is.
        unit = ((x[rows] - low) / spread).astype(np.float32)
        unit[np.isnan(unit)] = 0.5
        parts.append(unit if projection is None else unit @ projection)
    return np.concatenate(parts)


def _numbers(x: Any) -> np.ndarray:
    """x as a matrix, without a copy if it is an array of numbers already."""
    try:
        x = np.asarray(x.detach().cpu() if hasattr(x, "detach") else x)
        return (x if x.dtype.kind in "biuf" else x.astype(float)).reshape(len(x), -1)
    except (TypeError, ValueError) as error:
        raise CurrlError(
            f"Comparing examples needs numbers, but some columns are not numeric ({error}). Pass numeric "
            "features=, or use selector='top-error'."
        ) from None


def _finite(errors: np.ndarray) -> np.ndarray:
    if not np.isfinite(errors).all():
        raise CurrlError(
            f"The model's loss on example {np.isfinite(errors).argmin()} is NaN or infinite. Fill missing "
            "values in x, and check that training has not diverged."
        )
    return errors
