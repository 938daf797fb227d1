"""Learners. Names load on first use, so opening a saved model in stock SB3 does not import numba."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from currl.agents.adapter import vector_adapter
    from currl.agents.columns import ProgressiveNetwork
    from currl.agents.mix_match import MixMatch
    from currl.agents.networks import SharedMlp
    from currl.agents.ppo import PPO
    from currl.agents.progressive import ProgressivePolicy, add_column

__all__ = ["PPO", "SharedMlp", "vector_adapter"]
__all__ += ["MixMatch", "ProgressiveNetwork", "ProgressivePolicy", "add_column"]

_MODULES = {"PPO": "ppo", "SharedMlp": "networks", "vector_adapter": "adapter"}
_MODULES |= {"MixMatch": "mix_match", "ProgressiveNetwork": "columns"}
_MODULES |= {"ProgressivePolicy": "progressive", "add_column": "progressive"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
