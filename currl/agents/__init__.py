"""Learners. Names load on first use, so opening a saved model in stock SB3 does not import numba."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from currl.agents.adapter import vector_adapter
    from currl.agents.networks import SharedMlp
    from currl.agents.ppo import PPO

__all__ = ["PPO", "SharedMlp", "vector_adapter"]

_MODULES = {"PPO": "ppo", "SharedMlp": "networks", "vector_adapter": "adapter"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
