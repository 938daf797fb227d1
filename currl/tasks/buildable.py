"""Levels that a learning builder can make, move by move."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from currl.errors import CurrlError, check_integer
from currl.tasks.dimensions import Array


class BuildableArray(Array):
    """An `Array` with the moves that make a value. Its other arguments are `Array`'s.

    `moves` lists kinds of move as (how many, choices for each). `build(choices)` turns the (n, all moves)
    whole numbers that were chosen into (n, *shape) values, and must give a usable value for any choices.
    """

    def __init__(
        self,
        *args: Any,
        moves: Sequence[tuple[int, int]],
        build: Callable[[np.ndarray], ArrayLike],
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if (
            not isinstance(moves, Sequence)
            or not moves
            or any(not isinstance(kind, Sequence) or len(kind) != 2 for kind in moves)
        ):
            raise CurrlError(f"moves must list (how many, choices), such as [(20, 64)], not {moves!r:.80}.")
        if not callable(build):
            raise CurrlError(f"build must be a function from choices to values, not {build!r:.80}.")
        self.moves = [
            (check_integer("A number of moves", count, 1), check_integer("A move's choices", choices, 1))
            for count, choices in moves
        ]
        self.builder = build

    def build(self, choices: np.ndarray) -> np.ndarray:
        """The (n, width) codes of (n, all moves) choices."""
        return self.encode_many(self.builder(choices.copy()), len(choices))
