"""Learners. Names load on first use, so opening a saved model in stock SB3 does not import numba."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from currl.agents.adapter import vector_adapter
    from currl.agents.columns import ProgressiveNetwork
    from currl.agents.mix_match import MixMatch
    from currl.agents.networks import SharedCnn, SharedMlp
    from currl.agents.ppo import PPO
    from currl.agents.progressive import ProgressivePolicy, add_column
    from currl.agents.threads import kernel_threads

__all__ = [
    "PPO",
    "MixMatch",
    "ProgressiveNetwork",
    "ProgressivePolicy",
    "SharedCnn",
    "SharedMlp",
    "add_column",
    "kernel_threads",
    "vector_adapter",
]

_MODULES = {
    "PPO": "ppo",
    "MixMatch": "mix_match",
    "ProgressiveNetwork": "columns",
    "ProgressivePolicy": "progressive",
    "SharedCnn": "networks",
    "SharedMlp": "networks",
    "add_column": "progressive",
    "kernel_threads": "threads",
    "vector_adapter": "adapter",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
