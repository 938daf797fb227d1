"""A table's columns as a model's inputs and targets. `notes` collects what the user should be told."""

import re

import numpy as np
import pandas as pd

from currl.errors import CurrlError

MAX_WHOLE_NUMBER_CLASSES = 20
MAX_CLASSES = 200
MAX_CATEGORIES = 32  # of a column; rarer ones are all zeros
ROW_NAME = re.compile(r"(?i:(^|[\W_])(id|index|row|no|number|unnamed: 0)\W*)$|[a-z]I[dD]$")


def targets(column: pd.Series, kind: str) -> tuple[np.ndarray, bool]:
    """The targets as class codes or as numbers, and whether they are classes."""
    codes, distinct = pd.factorize(column)
    name, first, is_numeric = column.name, distinct.tolist()[0], column.dtype.kind == "f"
    if len(distinct) == 1:
        raise CurrlError(f"{name!r} is {first!r} in every row. With one class there is nothing to learn.")
    if kind == "numbers" and not is_numeric:
        raise CurrlError(f"{name!r} holds text, such as {first!r}. Use --kind classes.")
    if kind == "auto" and is_numeric:
        few = len(distinct) <= min(MAX_WHOLE_NUMBER_CLASSES, len(column) // 4)
        kind = "classes" if few and (column % 1 == 0).all() else "numbers"
    if kind == "numbers":
        return column.to_numpy(), False
    if len(distinct) > min(MAX_CLASSES, len(column) // 2):
        raise CurrlError(
            f"{name!r} has {len(distinct):,} different values in {len(column):,} rows, such as {first!r}: "
            "too many for classes. Choose another --target, or make its cells plain numbers."
        )
    return codes, True


def features(frame: pd.DataFrame, known: np.ndarray, notes: list[str]) -> np.ndarray:
    """Standardised numbers and one-hot categories, with every statistic taken from the `known` rows."""
    parts, identifiers, categories, missing = [], [], [], 0
    for name, column in frame.items():
        seen = column.iloc[known]
        if seen.nunique(dropna=False) < 2:
            continue
        if _names_rows(str(name), seen):
            identifiers.append(repr(name))
            continue
        missing += int(column.isna().sum())
        if column.dtype.kind == "f":
            parts += _standardised(column, known)
        else:
            parts += _one_hot(column, known)
            categories.append(repr(name))
    if categories:
        notes.append(f"Read as categories, not as numbers: {', '.join(categories)}.")
    if identifiers:
        notes.append(f"Not used to predict, being identifiers or free text: {', '.join(identifiers)}.")
    if missing:
        notes.append(f"Missing cells: {missing:,}. The model saw the median, or a category of their own.")
    if not parts:
        raise CurrlError(
            "No column is left to predict from: each is ignored, constant, an identifier or free text. "
            "Add columns of numbers or categories."
        )
    return np.stack(parts, axis=1, dtype=np.float32)


def _names_rows(name: str, column: pd.Series) -> bool:
    """In a table sorted by class, a row number predicts the class perfectly and means nothing."""
    if column.dtype.kind == "f":
        return bool(ROW_NAME.search(name) and column.is_unique and (column % 1 == 0).all())
    return column.nunique() > column.count() / 2


def _standardised(column: pd.Series, known: np.ndarray) -> list[np.ndarray]:
    values = column.fillna(column.iloc[known].median()).to_numpy()
    scaled = ((values - values[known].mean()) / (values[known].std() or 1)).astype(np.float32)
    return [scaled, column.isna().to_numpy()] if column.iloc[known].hasnans else [scaled]


def _one_hot(column: pd.Series, known: np.ndarray) -> list[np.ndarray]:
    # Codes are in order of appearance, so that the spelling of a category changes nothing.
    codes, _ = pd.factorize(column, use_na_sentinel=False)
    counts = np.bincount(codes[known])
    common = np.argsort(-counts, kind="stable")[: min(MAX_CATEGORIES, np.count_nonzero(counts))]
    return [codes == code for code in common]
