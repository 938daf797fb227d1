"""`state_dict()` and `load_state_dict()`, written once for every part."""

import copy
from collections import deque
from typing import Any, ClassVar

import numpy as np

from currl.errors import CurrlError

State = dict[str, Any]


class Stateful:
    """Saves and restores the attributes named in `state_fields`, those of base classes included.

    A field may hold plain values, arrays, tensors, lists, tuples and dicts of those, a deque, a NumPy
    generator, or any object with its own `state_dict()` (torch modules and optimisers too).
    Everything else is rebuilt by the constructor.
    """

    state_fields: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> State:
        """A copy of the state, which later calls leave alone."""
        return {name: _snapshot(getattr(self, name)) for name in self._all_state_fields()}

    def load_state_dict(self, state: State) -> None:
        names = self._all_state_fields()
        if set(names) != set(state):
            raise CurrlError(
                f"This state was not saved by a {type(self).__name__}: it holds {sorted(state)}, not "
                f"{sorted(names)}. Build the object as it was built when it was saved."
            )
        for name in names:
            setattr(self, name, _restored(getattr(self, name), state[name]))

    @classmethod
    def _all_state_fields(cls) -> list[str]:
        return [name for base in reversed(cls.__mro__) for name in vars(base).get("state_fields", ())]


def _snapshot(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if hasattr(value, "state_dict"):
        # torch hands out its live tensors, so those need a copy.
        return value.state_dict() if isinstance(value, Stateful) else copy.deepcopy(value.state_dict())
    return copy.deepcopy(list(value) if isinstance(value, deque) else value)


def _restored(current: Any, saved: Any) -> Any:
    if isinstance(current, np.random.Generator):
        current.bit_generator.state = saved  # in place: other parts may share this generator
        return current
    if hasattr(current, "load_state_dict"):
        current.load_state_dict(saved if isinstance(current, Stateful) else copy.deepcopy(saved))
        return current
    saved = copy.deepcopy(saved)
    return deque(saved, current.maxlen) if isinstance(current, deque) else saved
