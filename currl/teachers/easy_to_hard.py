"""A fixed curriculum over examples: rank them by difficulty, and draw from a growing prefix.

Bengio et al. 2009, "Curriculum Learning"; Weinshall, Cohen and Amir 2018, "Curriculum Learning by Transfer
Learning"; the pacing functions of Hacohen and Weinshall 2019, "On the Power of Curriculum Learning in
Training Deep Networks".

Departures: time counts examples handed out, not updates, so a schedule means the same for any batch size.
The linear and root pacing functions are additions.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from currl.errors import CurrlError, check_number, unknown
from currl.tasks import Index, RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.teachers.pool import not_a_pool

ARMS = ("curriculum", "control", "anti", "none")
PACINGS = ("exponential", "step", "linear", "root")


class EasyToHard(Teacher):
    """Draws uniformly from the easiest share of the examples, and raises that share on a schedule.

    Args:
        difficulty: one number an example, higher for harder. Without it, the examples are taken to be
            listed easiest first.
        arm: "curriculum" is easiest first. Its comparisons are "control" (one random order, same pace),
            "anti" (hardest first, same pace) and "none" (every example from the start).
        pacing: "exponential" multiplies the share by `growth` after each stage. "step" opens everything
            after one stage; "linear" and "root" get there gradually. Or a function from epochs to a share.
        start: the first share.
        stage_epochs: a stage's length, where an epoch is as many draws as there are examples. A list gives
            each exponential stage its own length, and its last entry repeats.
        balance: keep the `Index`'s groups in their overall proportions in every prefix.
    """

    state_fields = ("order",)

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        difficulty: ArrayLike | None = None,
        arm: str = "curriculum",
        pacing: str | Callable[[float], float] = "exponential",
        start: float = 0.04,
        growth: float = 1.9,
        stage_epochs: float | Sequence[float] = 1.0,
        balance: bool = True,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        (index,) = space.dimensions.values()
        assert isinstance(index, Index)
        if arm not in ARMS:
            raise unknown("arm", arm, ARMS)
        self.arm = arm
        self.ranked_by_position = difficulty is None
        pace = pacing_function(pacing, start, growth, stage_epochs)
        self._pace = np.ones_like if arm == "none" else pace
        keys = np.arange(index.size) if difficulty is None else _checked(difficulty, index.size)
        order = self.rng.permutation(index.size)  # breaks ties, since data sets are often sorted by class
        if arm in ("curriculum", "anti"):
            order = order[np.argsort(keys[order] if arm == "curriculum" else -keys[order], kind="stable")]
        self._fewest = 1
        if balance and index.groups is not None:
            order = interleave(order, index.groups)
            self._fewest = int(index.groups.max()) + 1
        self.order = order  # (size,) examples, in the order in which they are admitted

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        return not_a_pool(space)

    def admitted(self, draws: np.ndarray) -> np.ndarray:
        """How many examples are open to each of the given draws, counted from 0."""
        size = len(self.order)
        # The margin stops 0.07 × 100 = 7.000000000000001 from admitting an eighth example.
        return np.minimum(np.maximum(np.ceil(self._pace(draws / size) * size - 1e-6), self._fewest), size)

    def propose(self, n: int) -> Tasks:
        ranks = self.rng.random(n) * self.admitted(np.arange(self.issued, self.issued + n))
        return self.space.from_codes(self.order[ranks.astype(np.int64), None])

    def metrics(self) -> dict[str, float]:
        return {"share": float(self.admitted(np.array([self.issued]))[0]) / len(self.order)}

    def status(self) -> str:
        by_position = self.ranked_by_position and self.arm in ("curriculum", "anti")
        note = ", ranked by position because no difficulty was given" if by_position else ""
        return f"{self.arm}: {self.metrics()['share']:.0%} of the examples{note}"


def interleave(order: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`order` rearranged so that it opens with one example a group, and every prefix is in proportion."""
    by_group = order[np.argsort(groups[order], kind="stable")]
    sizes = np.bincount(groups)
    ranks = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)  # within the group
    return by_group[np.argsort(ranks / np.repeat(sizes, sizes), kind="stable")]


def pacing_function(
    pacing: str | Callable[[float], float], start: float, growth: float, stage_epochs: float | Sequence[float]
) -> Callable[[np.ndarray], np.ndarray]:
    """The share of the examples that is open, as a function of an array of epochs."""
    if callable(pacing):
        return np.vectorize(lambda epochs: check_number("A pacing function's share", pacing(epochs), 0))
    if pacing not in PACINGS:
        raise unknown("pacing", pacing, PACINGS)
    start = check_number("start", start, 1e-9, 1)
    lengths = [check_number("stage_epochs", each, 1e-9) for each in np.ravel(stage_epochs).tolist()]
    if not lengths or (len(lengths) > 1 and pacing != "exponential"):
        raise CurrlError(f"Give {pacing} pacing one number as stage_epochs, not {stage_epochs!r}.")
    if pacing == "step":
        return lambda epochs: np.where(epochs < lengths[0], start, 1.0)
    if pacing in ("linear", "root"):
        power = 1 if pacing == "linear" else 2
        first = start**power
        return lambda epochs: np.minimum(first + (1 - first) * epochs / lengths[0], 1) ** (1 / power)
    growth = check_number("growth", growth, 1.001)
    stages = math.ceil(-math.log(start) / math.log(growth))
    ends = np.cumsum((lengths + lengths[-1:] * stages)[:stages])
    shares = np.append(start * growth ** np.arange(stages), 1.0)
    return lambda epochs: shares[ends.searchsorted(epochs, side="right")]


def _checked(difficulty: ArrayLike, size: int) -> np.ndarray:
    try:
        values = np.asarray(difficulty, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise CurrlError(f"difficulty must be numbers, one an example: {error}") from None
    if values.shape != (size,):
        raise CurrlError(f"Give one difficulty for each of the {size:,} examples, not shape {values.shape}.")
    if np.isnan(values).any():
        raise CurrlError(
            f"The difficulty of example {np.isnan(values).argmax()} is NaN. Fix what computes it, or give "
            "that example infinity to rank it last."
        )
    return values
