"""The array protocol of batched environments, and what a step of one reports. NumPy only."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from currl.state import Stateful
from currl.tasks import RegionSpec, Tasks, TaskSpace

if TYPE_CHECKING:
    from gymnasium import Space

Observations = np.ndarray | dict[str, np.ndarray]  # one row an environment
Info = dict[str, Any]


def select_rows(observations: Any, rows: Any) -> Any:
    """Index the first axis of an array, or of each array of a dict."""
    if isinstance(observations, dict):
        return {key: value[rows] for key, value in observations.items()}
    return observations[rows]


def copy_observations(observations: Any) -> Any:
    if isinstance(observations, dict):
        return {key: value.copy() for key, value in observations.items()}
    return observations.copy()


def stack_observations(rows: Sequence[Any], join: Callable[..., np.ndarray] = np.stack) -> Any:
    """Join arrays along a first axis, or dicts of arrays key by key."""
    if isinstance(rows[0], dict):
        return {key: stack_observations([row[key] for row in rows], join) for key in rows[0]}
    return join(rows)


class BatchedEnv(Stateful, ABC):
    """`n_envs` copies of an environment, stepped by one call. It never resets a row by itself.

    `observations` is written in place by `reset` and `step`. `state_fields` names everything that decides
    the future, generators included, so `state_dict()` and `load_state_dict()` get and set the state.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("observations",)

    n_envs: int
    observation_space: Space  # of one row
    action_space: Space
    task_space: TaskSpace
    target: RegionSpec = None
    observations: Observations

    @abstractmethod
    def seed(self, seed: int | None) -> None:
        """Restart the generators; row i gets `seed + i`."""

    @abstractmethod
    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        """Start an episode in each of `rows` (int64), on the matching task."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Step every row. Returns new (n_envs,) arrays: float32 rewards, terminated, truncated."""

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """What the last step's `info` holds for `rows`, by key, such as "is_success"."""
        return {}

    def render(self, row: int) -> np.ndarray:
        """One row as a (height, width, 3) uint8 picture."""
        raise NotImplementedError(f"{type(self).__name__} cannot be rendered.")


@dataclass(slots=True)
class Endings:
    """The episodes that one vector step ended, one a row."""

    rows: np.ndarray  # (k,) int64: which environments
    observations: Observations  # (k, ...): the last of each episode
    timed_out: np.ndarray  # (k,) bool: truncated and not terminated
    returns: np.ndarray  # (k,) raw
    lengths: np.ndarray  # (k,)
    successes: np.ndarray | None  # (k,), where the environment reports "is_success"


class LazyInfos(Sequence[Info]):
    """SB3's list of info dicts, built only when someone reads it.

    While `built` is false, nobody can have changed a dict, so `endings` (None if no episode ended) says
    all that a learner needs. Afterwards the dicts are the truth: `VecNormalize` rewrites them.
    """

    __slots__ = ("_build", "_infos", "_length", "endings")

    def __init__(self, length: int, endings: Endings | None, build: Callable[[], list[Info]]) -> None:
        self.endings = endings
        self._length = length
        self._build = build
        self._infos: list[Info] | None = None

    @property
    def built(self) -> bool:
        return self._infos is not None

    def _list(self) -> list[Info]:
        if self._infos is None:
            self._infos = self._build()
        return self._infos

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._list()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._list()[index] = value

    def __iter__(self) -> Iterator[Info]:
        return iter(self._list())

    def __reduce__(self) -> tuple[type, tuple[list[Info]]]:
        return list, (self._list(),)  # copies and pickles are plain lists
