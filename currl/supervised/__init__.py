"""Curricula and example selection for data sets. Names load on first use."""

import importlib
from typing import Any

_LAZY = {
    "select_exemplars": "exemplars",
    "Selection": "exemplars",
    "SPDTL": "sp_dtl",
    "MultiTaskSVC": "sp_dtl",
    "MultiTaskCentroids": "sp_dtl_baselines",
    "PrintedObjective": "sp_dtl_baselines",
    "SPKC": "sp_dtl_baselines",
    "MTLSTWSVM": "sp_dtl_baselines",
    "Addition": "addition",
    "Programs": "programs",
    "SupervisedProblem": "problem",
    "random_program": "programs",
    "pretrained_features": "difficulty",
    "svm_difficulty": "difficulty",
    "load_cifar": "datasets",
    "load_mnist": "datasets",
    "load_newsgroups": "datasets",
    "load_reuters": "datasets",
}
__all__ = list(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
