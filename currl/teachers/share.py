"""A fixed fraction of all handings-out, known from the id alone."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from currl.state import Stateful

_TURN = 2**32
_GOLDEN_STEP = 2654435769  # 2**32 / φ spreads the chosen ids evenly, over any stride


class Share(Stateful):
    """Picks `fraction` of the ids, and can say so again later without keeping a record."""

    state_fields = ("offset",)

    def __init__(self, fraction: float, rng: np.random.Generator) -> None:
        self.fraction = fraction
        self.offset = int(rng.integers(_TURN))

    def includes(self, ids: Any) -> Any:
        """A bool for an int, or a mask for an int64 array."""
        return is_picked(ids, self.offset, self.fraction)


@register_jitable
def is_picked(ids: Any, offset: int, fraction: float) -> Any:
    return (ids * _GOLDEN_STEP + offset) & (_TURN - 1) < fraction * _TURN
