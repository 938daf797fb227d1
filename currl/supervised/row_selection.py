"""Choose the rows of a table that a model needs, and measure them on rows that played no part.

The rows are split three ways. Exemplars come from the pool. Validation rows say when there are enough,
and which method wins. Held-out rows are used for the report alone.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from currl.errors import CurrlError, check_integer, check_number, unknown
from currl.supervised.exemplars import TooFewExemplars, select_exemplars
from currl.supervised.pool_models import fit_to_rows
from currl.supervised.table_features import features, targets
from currl.supervised.tables import Table
from currl.tasks import Index, TaskSpace
from currl.teachers.self_paced import SelfPaced

MIN_ROWS = 20
LARGE_TABLE = 12_500  # from here on, rounds are larger and forests smaller
FOREST_BYTES = 250_000_000
UNEVEN_CLASSES = 3  # the ratio of sizes from which accuracy alone would hide the loss of a small class
FEW_DOUBTFUL = 0.1  # the share of mispredicted rows below which they are boundary cases, not noise
FEW_ROWS = 50  # a set this small is not worth a second search


@dataclass(frozen=True)
class RowSelection:
    rows: np.ndarray  # positions in the table
    held_out_rows: np.ndarray
    available: int  # rows that are not held out
    method: str  # the one that chose `rows`
    measures: list[str]
    chosen_scores: np.ndarray  # (measures,)
    all_scores: np.ndarray  # (measures,)
    random_scores: np.ndarray  # (subsets, measures)
    notes: list[str]


@dataclass(frozen=True)
class Judge:
    """A table as numbers, with the model and the measures that judge a set of its rows."""

    x: np.ndarray
    y: np.ndarray  # class codes from 0 up, or numbers
    is_classes: bool
    estimator: Any
    seed: int

    @property
    def is_large(self) -> bool:
        return len(self.y) >= LARGE_TABLE

    @property
    def measures(self) -> list[str]:
        if not self.is_classes:
            return ["R²"]
        sizes = np.bincount(self.y)
        return ["accuracy", "balanced accuracy"][: 1 + (sizes.max() >= UNEVEN_CLASSES * sizes.min())]

    def fitted_to(self, rows: np.ndarray) -> Any:
        one_class = (self.y[rows] == self.y[rows[0]]).all()  # which not every model takes
        return fit_to_rows(
            DummyRegressor() if one_class else clone(self.estimator), self.x, self.y, np.sort(rows)
        )

    def scores(self, fitted: Any, rows: np.ndarray) -> np.ndarray:
        y, predicted = self.y[rows], fitted.predict(self.x[rows])
        if not self.is_classes:
            return np.array([r2_score(y, predicted)])
        sizes, hits = np.bincount(y), np.bincount(y, predicted == y)
        return np.array([hits.sum() / len(y), (hits[sizes > 0] / sizes[sizes > 0]).mean()])[
            : len(self.measures)
        ]

    def predictable(self, rows: np.ndarray) -> np.ndarray:
        """The rows that a model trained on the other half gets right, and at least half of each class.

        For numbers, those whose error is at most the root of the mean squared error.
        """
        y, misses = self.y[rows], np.empty(len(rows))
        odd = np.arange(len(rows)) % 2 == 1
        order = np.lexsort((np.random.default_rng(self.seed).random(len(rows)), y))
        for seen, unseen in ((order[odd], order[~odd]), (order[~odd], order[odd])):
            misses[unseen] = self.fitted_to(rows[seen]).predict(self.x[rows[unseen]]) - y[unseen]
        losses = (misses != 0) * 1.0 if self.is_classes else np.square(misses)
        space = TaskSpace(example=Index(len(rows), groups=y if self.is_classes else None))
        teacher = SelfPaced(space, seed=self.seed, floor=1)
        teacher.tell(space.from_codes(np.arange(len(rows))[:, None]), -losses)
        return rows[teacher.weights(share=0.5, threshold=losses.mean()) > 0]


def choose_rows(
    table: Table,
    target: str,
    *,
    size: int | None,
    tolerance: float,
    method: str,
    model: str,
    kind: str,
    held_out: float,
    ignore: Collection[str],
    seed: int,
) -> RowSelection:
    """The work of `currl select`, which documents the options."""
    tolerance = check_number("--tolerance", tolerance, 0, 1)
    held_out = check_number("--held-out", held_out, 0.01, 0.9)
    rng = np.random.default_rng(check_integer("--seed", seed, 0, 2**32 - 1))
    notes: list[str] = []
    labelled = _labelled_rows(table, target, notes)
    y, is_classes = targets(table.frame[target].iloc[labelled], kind)
    strata = y if is_classes else np.zeros(len(y), int)
    available, tested = _split(np.arange(len(y)), strata, held_out, rng)
    # With the size and the method given there is nothing left to validate.
    pool, validation = _split(available, strata, 0.2 if size is None or method == "auto" else 0, rng)
    if size is not None:
        size = check_integer("--size, which the rows set aside limit,", size, 2, len(pool))
    x = features(table.frame.drop(columns=[target, *ignore]).iloc[labelled], available, notes)
    judge = Judge(x, y, is_classes, _estimator(model, strata.max() + 1, len(y), seed), seed)

    winner, chosen = _best_rows(judge, pool, validation, method, size, tolerance, notes)
    # A rare class can cost less than the tolerance, but a table without it is a different table.
    ordered = np.concatenate([chosen, pool])
    firsts = ordered[np.sort(np.unique(strata[ordered], return_index=True)[1])]
    chosen = np.concatenate([firsts, chosen[~np.isin(chosen, firsts)]])[:size]

    subsets = [rng.choice(available, len(chosen), replace=False) for _ in range(3 if judge.is_large else 5)]
    scores = np.array([judge.scores(judge.fitted_to(rows), tested) for rows in (chosen, available, *subsets)])
    if size is None and (scores[0] < scores[1] - tolerance).any():
        notes.append("On held-out rows the loss is above the tolerance. A larger --size may close the gap.")
    return RowSelection(
        labelled[chosen],
        labelled[tested],
        len(available),
        winner,
        judge.measures,
        scores[0],
        scores[1],
        scores[2:],
        notes,
    )


def _labelled_rows(table: Table, target: str, notes: list[str]) -> np.ndarray:
    missing = table.frame[target].isna().to_numpy()
    if missing.any():
        line = table.lines[missing.argmax()]
        notes.append(f"Rows left out for having no {target!r}: {missing.sum():,}, the first on line {line}.")
    if (count := np.count_nonzero(~missing)) < MIN_ROWS:
        raise CurrlError(f"{table.path} has {count} rows with a {target!r}. It needs {MIN_ROWS} or more.")
    return np.flatnonzero(~missing)


def _best_rows(
    judge: Judge,
    pool: np.ndarray,
    validation: np.ndarray,
    method: str,
    size: int | None,
    tolerance: float,
    notes: list[str],
) -> tuple[str, np.ndarray]:
    """The winning method and its rows. A later method has to do clearly better than an earlier one."""
    entrants = {method: pool}
    if method in ("auto", "filtered"):
        # Where labels are noisy, the largest errors are the noise, and greedy selection would collect it.
        predictable = judge.predictable(pool)
        entrants = {"filtered": predictable if len(predictable) >= (size or 0) else pool}
        if method == "auto":
            noisy = (size or 0) <= len(predictable) < (1 - FEW_DOUBTFUL) * len(pool)
            entrants = {**(entrants if noisy else {}), "greedy": pool, "random": pool}

    if size is not None:
        picks = {name: _grow(judge, name, rows, size, size // 50) for name, rows in entrants.items()}
        found = [(name, rows) for name, rows in picks.items() if rows is not None]
        if not found:
            raise CurrlError(f"The model cannot be fitted to {size} rows. Raise --size.")
        if len(found) == 1:
            return found[0]
        merits = [judge.scores(judge.fitted_to(rows), validation).mean() for _, rows in found]
        return found[int(np.argmax(merits - tolerance * np.arange(len(found))))]

    goal = judge.scores(judge.fitted_to(pool), validation) - tolerance
    best, budget = None, len(pool)
    for name, rows in entrants.items():
        if method == "auto" and (name == "random" or (name == "filtered" and judge.is_large)):
            # One fit to all that the method may take saves a search that would fail.
            most = np.random.default_rng(judge.seed).permutation(rows)[:budget]
            if (judge.scores(judge.fitted_to(most), validation) < goal).any():
                continue
        # Once a method has shown the scale of the answer, the next can take longer strides.
        step = budget // 12 if best else len(rows) // 500
        if (chosen := _grow(judge, name, rows, budget, step, validation, goal)) is not None:
            best, budget = (name, chosen), len(chosen) // 2
            if len(chosen) <= FEW_ROWS:
                break
    if best is None:
        notes.append("No smaller set came within the tolerance. Raise --tolerance, or give --size.")
    return best or ("none", pool)


def _grow(
    judge: Judge,
    method: str,
    rows: np.ndarray,
    budget: int,
    step: int,
    validation: np.ndarray | None = None,
    goal: np.ndarray | None = None,
) -> np.ndarray | None:
    """`budget` of the rows, or as many as reach a `goal` on the `validation` rows. None if that fails."""
    if (judge.y[rows] == judge.y[rows[0]]).all():
        return None
    reached = [False]

    def stop(fitted: Any) -> bool:
        reached.append(validation is not None and bool((judge.scores(fitted, validation) >= goal).all()))
        # On few validation rows the first round to pass has often been lucky, so two in a row must.
        return reached[-1] and (reached[-2] or judge.is_large)

    try:
        selection = select_exemplars(
            judge.estimator,
            judge.x[rows],
            judge.y[rows],
            selector="greedy" if method == "filtered" else method,
            tolerance=0,
            stop=stop,
            budget=budget,
            per_round=max(4, step),
            growth=0.4 if judge.is_large else 0.2,
            seed=judge.seed,
        )
    except TooFewExemplars:
        return None
    return rows[selection.indices] if goal is None or selection.converged else None


def _split(
    rows: np.ndarray, strata: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows kept and those set aside, by stratum. Unlike scikit-learn's, this keeps a class of one row."""
    rows = rng.permutation(rows)
    rows = rows[np.argsort(strata[rows], kind="stable")]
    aside = np.diff(np.floor(np.arange(len(rows) + 1) * share)) > 0
    aside[np.unique(strata[rows], return_index=True)[1]] = False
    if share and (aside.sum() < 2 or (~aside).sum() < MIN_ROWS / 2):
        raise CurrlError(
            f"{len(rows)} rows are too few to set {share:.0%} aside. Add rows, or change --held-out."
        )
    return np.sort(rows[~aside]), np.sort(rows[aside])


def _estimator(model: str, outputs: int, rows: int, seed: int) -> Any:
    """`outputs` is the number of classes, or 1 for numbers."""
    if model == "forest":
        trees, jobs = (50, 1) if rows < LARGE_TABLE else (24, -1)
        leaves = int(FOREST_BYTES // (2 * trees * (64 + 8 * outputs)))  # two nodes a leaf
        forest = ExtraTreesClassifier() if outputs > 1 else ExtraTreesRegressor(max_features=0.5)
        limit = leaves if leaves < rows else None
        return forest.set_params(n_estimators=trees, max_leaf_nodes=limit, n_jobs=jobs, random_state=seed)
    if model == "linear":
        return LogisticRegression(max_iter=1000) if outputs > 1 else Ridge()
    if model == "neighbours":
        return (KNeighborsClassifier if outputs > 1 else KNeighborsRegressor)(weights="distance")
    raise unknown("model", model, ["forest", "linear", "neighbours"])
