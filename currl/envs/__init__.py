"""Built-in environments. Importing this registers their Gymnasium ids, and loads no kernel."""

import pkgutil
from typing import Any

import gymnasium

from currl.batched import BatchedEnv
from currl.errors import check_options


def register_batched(env_id: str, single: str, batched: str, **kwargs: Any) -> None:
    """Register an id with its single and batched classes, as "module:Class" paths."""
    gymnasium.register(env_id, single, kwargs=kwargs)
    _BATCHED[env_id] = batched


def make_batched(env_id: object, n_envs: int, **kwargs: Any) -> BatchedEnv | None:
    """The batched form of a registered id, or None if it has none."""
    if not isinstance(env_id, str) or env_id not in _BATCHED:
        return None
    kwargs = {**gymnasium.spec(env_id).kwargs, **kwargs}
    kwargs.pop("render_mode", None)  # a batch can always be rendered
    batched_class = pkgutil.resolve_name(_BATCHED[env_id])
    check_options(env_id, batched_class, kwargs)
    return batched_class(n_envs, **kwargs)


_BATCHED: dict[str, str] = {}

register_batched(
    "currl/KeyDoorLight-v0",
    "currl.envs.key_door_light:KeyDoorLight",
    "currl.envs.key_door_light:BatchedKeyDoorLight",
)
