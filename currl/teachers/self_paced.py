"""Self-paced learning: train on the examples whose loss is below a threshold λ that grows.

Kumar, Packer and Koller, "Self-Paced Learning for Latent Variable Models" (2010), its linear soft
weights, and Jiang et al., "Self-Paced Learning with Diversity" (2014).

Departures:
- λ is a quantile of the latest losses, so no option depends on their scale.
- Every class keeps a floor of its easiest examples. Without one, a whole class can drop out for good.
- `ask` draws in proportion to the weights, and the losses are those last told, not a fresh pass over
  the data. Left-out examples are therefore handed out now and then, marked `train=False`, to be rescored.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from currl.errors import CurrlError, check_integer, check_number
from currl.tasks import RegionSpec, Tasks, TaskSpace
from currl.tasks.batch import UNTRAINED
from currl.teachers.pool import PoolTeacher, unit_losses


class SelfPaced(PoolTeacher):
    """Hard weights: an example is in while its loss is at most λ. One that has no loss yet is in.

    λ is the quantile `share` of the losses, which rises from `start` to `end` over `epochs` epochs. An
    epoch is as many tasks as there are examples. Each class keeps at least `floor * share` of its
    examples; `classes` defaults to the groups of the `Index`. A left-out example is rescored every
    `rescore_epochs` epochs.
    """

    state_fields = ("deck", "decks_built", "admitted")

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        start: float = 0.5,
        end: float = 1.0,
        epochs: float = 10,
        floor: float = 0.8,
        classes: ArrayLike | None = None,
        rescore_epochs: int = 4,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.start = check_number("start", start, 0, 1)
        self.end = check_number("end", end, self.start, 1)
        self.epochs = check_number("epochs", epochs, 0)
        self.floor = check_number("floor", floor, 0, 1)
        self.rescore_epochs = check_integer("rescore_epochs", rescore_epochs, 1)
        if classes is not None and np.shape(classes) != (self.index.size,):
            raise CurrlError(f"classes needs {self.index.size} labels, not the shape {np.shape(classes)}.")
        labels = self.index.groups if classes is None else np.asarray(classes)
        self.classes = None if labels is None or not self.floor else _small_codes(labels)
        self.deck = np.empty(0, np.int32)  # the rest of this epoch: i to train on, ~i only to rescore
        self.decks_built = 0
        self.admitted = 1.0

    @property
    def share(self) -> float:
        """The quantile of the losses that λ is now. The first epoch only scores the examples."""
        epochs_paced = max(self.issued / self.index.size - 1, 0)
        progress = min(epochs_paced / self.epochs, 1) if self.epochs else 1
        return self.start + (self.end - self.start) * progress

    def weights(self, share: float | None = None, threshold: float | None = None) -> np.ndarray:
        """Each example's weight in [0, 1], for learners that fit a whole data set at a time.

        `share` replaces the schedule's, and `threshold` is a λ to use in place of that quantile.
        """
        share = self.share if share is None else check_number("share", share, 0, 1)
        weights = np.ones(self.index.size)
        unscored = np.isnan(self.losses)
        scored = np.flatnonzero(~unscored) if unscored.any() else slice(None)
        losses = self.losses[scored]
        if len(losses):
            if threshold is None:
                rank = max(int(np.ceil(share * len(losses) - 1e-9)) - 1, 0)
                threshold = float(np.partition(losses, rank)[rank])
            weights[scored] = self._weigh(losses, scored, share, check_number("threshold", threshold))
        return weights

    def _weigh(self, losses: np.ndarray, scored: Any, share: float, threshold: float) -> np.ndarray:
        return (losses <= threshold) | self._forced(losses, scored, share, threshold)

    def _forced(self, losses: np.ndarray, scored: Any, share: float, threshold: float) -> np.ndarray:
        """The easiest examples of each class that has too few at or below `threshold`."""
        forced = np.zeros(len(losses), bool)
        if self.classes is None:
            return forced
        classes = self.classes[scored]
        quotas = np.ceil(self.floor * share * np.bincount(classes) - 1e-9)
        # Only the classes that fall short need sorting.
        rows = np.flatnonzero((np.bincount(classes, losses <= threshold) < quotas)[classes])
        order, sizes = _by_group_then_loss(losses[rows], classes[rows])
        forced[rows[order]] = _ranks(sizes) <= np.repeat(quotas[: len(sizes)], sizes)
        return forced

    def propose(self, n: int) -> Tasks:
        dealt, self.deck = self.deck[:n], self.deck[n:]
        if missing := n - len(dealt):
            deck = self._new_deck(-(-missing // self.index.size))
            dealt, self.deck = np.concatenate([dealt, deck[:missing]]), deck[missing:]
        tasks = self.space.from_codes(np.maximum(dealt, ~dealt)[:, None])
        tasks.table[:, UNTRAINED] = dealt < 0
        return tasks

    def _new_deck(self, epochs: int) -> np.ndarray:
        """Shuffled epochs, in which each example comes as often as its weight says, give or take one."""
        size = self.index.size
        weights = self.weights()
        self.admitted = np.count_nonzero(weights) / size
        due = np.arange(self.decks_built % self.rescore_epochs, size, self.rescore_epochs)
        rescored = due[weights[due] < weights.max() / self.rescore_epochs]
        self.decks_built += 1
        # Systematic resampling: evenly spaced points along the cumulative weights.
        draws = size - len(rescored)
        cumulative = weights.cumsum()
        reached = np.minimum((cumulative * (draws / cumulative[-1]) + self.rng.random()).astype(int), draws)
        reached[cumulative == cumulative[-1]] = draws  # whatever the rounding
        reached[1:] -= reached[:-1].copy()  # now how often each example comes
        deck = np.empty((epochs, size), np.int32)
        deck[:, :draws], deck[:, draws:] = np.arange(size).repeat(reached), ~rescored
        return self.rng.permuted(deck, axis=1, out=deck).ravel()

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        super().observe(tasks, scores)
        if len(scores) >= self.index.size:  # the whole pool was rescored: choose again at once
            self.deck = self.deck[:0]

    def metrics(self) -> dict[str, float]:
        return {"share": self.share, "admitted": float(self.admitted)}

    def status(self) -> str:
        return f"training on the easiest {self.admitted:.0%} of the examples"


class SelfPacedSoft(SelfPaced):
    """Linear weights, max(0, 1 − loss/λ). A class below its floor gets a higher λ of its own."""

    def _weigh(self, losses: np.ndarray, scored: Any, share: float, threshold: float) -> np.ndarray:
        forced = self._forced(losses, scored, share, threshold)
        scaled = unit_losses(np.append(losses, threshold))
        scaled, limits = scaled[:-1], scaled[-1:]
        if self.classes is not None:
            classes = self.classes[scored]
            limits = limits.repeat(int(classes.max()) + 1)
            np.maximum.at(limits, classes[forced], scaled[forced])
            limits = limits[classes]
        weights = 1 - np.minimum(scaled, limits) / np.maximum(limits, np.finfo(float).tiny)
        admitted = forced | (losses <= threshold)
        weights *= admitted
        return weights if weights.any() else admitted  # all of the admitted are exactly at λ


class SelfPacedDiverse(SelfPaced):
    """Hard weights that minimise Σ p(loss − λ) − Σ_g γ_g √(examples chosen from group g).

    γ > 0 spreads the choice over the groups of the `Index`; γ < 0 takes easy groups first. By default γ
    is `diversity` × the losses' standard deviation × √(mean group size). `gamma` sets it outright, for all
    groups or one by one. The floor applies only to `classes` that are given.
    """

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        start: float = 0.5,
        end: float = 1.0,
        epochs: float = 10,
        floor: float = 0.8,
        classes: ArrayLike | None = None,
        rescore_epochs: int = 4,
        diversity: float = 0.5,
        gamma: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            space,
            seed=seed,
            target=target,
            start=start,
            end=end,
            epochs=epochs,
            floor=0 if classes is None else floor,
            classes=classes,
            rescore_epochs=rescore_epochs,
        )
        assert self.index.groups is not None
        self.groups = _small_codes(self.index.groups)
        self.diversity = check_number("diversity", diversity)
        self.gamma = None
        if gamma is not None:
            count = int(self.groups.max()) + 1
            if np.shape(gamma) not in ((), (count,)):
                raise CurrlError(f"gamma is one number, or one for each of the {count} groups: {gamma!r}.")
            self.gamma = np.array([check_number("gamma", each) for each in np.broadcast_to(gamma, count)])

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        if reason := super().cannot_serve(space):
            return reason
        if any(getattr(index, "groups", None) is None for index in space.dimensions.values()):
            return "it needs groups to spread its choice over, such as Index(len(dataset), groups=labels)"
        return None

    def _weigh(self, losses: np.ndarray, scored: Any, share: float, threshold: float) -> np.ndarray:
        forced = self._forced(losses, scored, share, -np.inf)
        groups = self.groups[scored]
        scale = max(np.abs(losses).max(), abs(threshold)) or 1.0  # keeps the sums below finite
        excess = losses / scale - threshold / scale
        free = (~forced).nonzero()[0]
        order, sizes = _by_group_then_loss(excess[free], groups[free])
        order = free[order]
        if self.gamma is None:
            mean_size = len(losses) / np.count_nonzero(np.bincount(groups))
            gamma = np.full(len(sizes), self.diversity * excess.std() * np.sqrt(mean_size))
        else:
            gamma = self.gamma[: len(sizes)] / scale
        taken = np.bincount(groups[forced], minlength=len(sizes))[: len(sizes)]
        chosen = forced.copy()
        chosen[order] = best_prefixes(excess[order], sizes, taken, gamma)
        # A strong preference for easy groups can refuse them all.
        return chosen if chosen.any() else losses == losses.min()


def best_prefixes(excess: np.ndarray, sizes: np.ndarray, taken: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """In each group, the prefix of length j that minimises Σ excess − γ √(taken + j); of equals, the longest.

    `excess` is loss − λ, sorted by group and then upwards. The other arguments have one entry a group.
    Comparing whole prefixes is exact for either sign of γ; Jiang's rank threshold is only for γ ≥ 0.
    """
    if not len(excess):
        return np.zeros(0, bool)
    sizes, taken, gamma = (each[sizes > 0] for each in (sizes, taken, gamma))
    starts = sizes.cumsum() - sizes
    ranks = _ranks(sizes)
    objective = excess.cumsum()  # each group's part is offset by the sum of those before it
    empty_objective = np.concatenate([[0], objective[starts[1:] - 1]]) - gamma * np.sqrt(taken)
    objective -= gamma.repeat(sizes) * np.sqrt(ranks + taken.repeat(sizes))
    best = np.minimum(np.minimum.reduceat(objective, starts), empty_objective)
    lengths = np.maximum.reduceat(ranks * (objective == best.repeat(sizes)), starts)
    return ranks <= lengths.repeat(sizes)


def _small_codes(labels: np.ndarray) -> np.ndarray:
    """Labels as 0, 1, ... in the narrowest type, which NumPy sorts by radix."""
    distinct, codes = np.unique(labels, return_inverse=True)
    return codes.astype(np.min_scalar_type(len(distinct)))


def _by_group_then_loss(losses: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorting order, and the size of each group."""
    order = losses.argsort()
    return order[groups[order].argsort(kind="stable")], np.bincount(groups)


def _ranks(sizes: np.ndarray) -> np.ndarray:
    """1, 2, ... within each of the consecutive groups."""
    return np.arange(1, sizes.sum() + 1) - (sizes.cumsum() - sizes).repeat(sizes)
