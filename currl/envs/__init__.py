"""Built-in environments. Importing this registers their Gymnasium ids, and loads no kernel."""

import pkgutil
from typing import Any

import gymnasium

from currl.batched import BatchedEnv
from currl.errors import check_options


def register_batched(env_id: str, single: Any, batched: str | type, **kwargs: Any) -> None:
    """Register an id with its single and batched classes, or their "module:Class" paths."""
    gymnasium.register(env_id, single, kwargs=kwargs)
    _BATCHED[env_id] = batched


def make_batched(env_id: object, n_envs: int, **kwargs: Any) -> BatchedEnv | None:
    """The batched form of a registered id, or None if it has none."""
    if not isinstance(env_id, str) or env_id not in _BATCHED:
        return None
    kwargs = {**gymnasium.spec(env_id).kwargs, **kwargs}
    kwargs.pop("render_mode", None)  # a batch can always be rendered
    entry = _BATCHED[env_id]
    batched_class = pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
    check_options(env_id, batched_class, kwargs)
    return batched_class(n_envs, **kwargs)


_BATCHED: dict[str, str | type] = {}

register_batched(
    "currl/KeyDoorLight-v0",
    "currl.envs.key_door_light:KeyDoorLight",
    "currl.envs.key_door_light:BatchedKeyDoorLight",
)
register_batched("currl/Catch-v0", "currl.envs.catch:Catch", "currl.envs.catch:BatchedCatch")
register_batched("currl/Hallway-v0", "currl.envs.hallway:Hallway", "currl.envs.hallway:BatchedHallway")
register_batched("currl/Room-v0", "currl.envs.room:Room", "currl.envs.room:BatchedRoom")
register_batched("currl/PointMaze-v0", "currl.envs.point:PointMaze", "currl.envs.point:BatchedPointMaze")
register_batched("currl/PointMass-v0", "currl.envs.point:PointMass", "currl.envs.point:BatchedPointMass")
register_batched("currl/Maze-v0", "currl.envs.maze:Maze", "currl.envs.maze:BatchedMaze")
