"""Teachers that pick exemplars: examples not handed out before, for a training set that only grows.

The scheme is Sun and Dai's: tell every example's squared error (as minus the score), ask for a few more
exemplars, retrain, and repeat. Their selector is in `genetic.py`. The diversity-aware fitness and the
greedy selector on it are ours:

    F(S) = Σ_{i∈S} eᵢ · (1 − max_{j∈S, j≠i} exp(−‖xᵢ − xⱼ‖² / 2σ²))
"""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from currl.errors import check_integer, check_number
from currl.tasks import RegionSpec, Tasks, TaskSpace
from currl.teachers.pool import PoolTeacher, unit_losses


class ExemplarTeacher(PoolTeacher):
    """Hands out each example once, and starts again when all are used.

    An example that has no score yet counts as one of the worst fitted.
    """

    state_fields = ("used",)

    def __init__(self, space: TaskSpace, *, seed: int | None = None, target: RegionSpec = None) -> None:
        super().__init__(space, seed=seed, target=target)
        self.used = np.zeros(self.index.size, bool)

    @abstractmethod
    def choose(self, candidates: np.ndarray, k: int) -> np.ndarray:
        """k different examples out of more than k `candidates`, which come in random order."""

    def errors(self, examples: np.ndarray) -> np.ndarray:
        """The losses of `examples`, rescaled to [0, 1]."""
        return unit_losses(self._losses_of(examples))

    def worst(self, examples: np.ndarray, k: int) -> np.ndarray:
        """The positions of the k largest errors among `examples`."""
        return (-self._losses_of(examples)).argpartition(k - 1)[:k]

    def _losses_of(self, examples: np.ndarray) -> np.ndarray:
        losses = self.losses[examples]
        unscored = np.isnan(losses)
        if unscored.any():
            losses[unscored] = 1.0 if unscored.all() else np.nanmax(losses)
        return losses

    def propose(self, n: int) -> Tasks:
        size = self.index.size
        parts = [np.empty(0, int)]
        candidates = self.rng.permutation(np.flatnonzero(~self.used))
        if n >= len(candidates):
            passes, n = divmod(n - len(candidates), size)
            parts += [candidates, self.rng.permuted(np.tile(np.arange(size), (passes, 1)), axis=1).ravel()]
            self.used[:] = False
            candidates = self.rng.permutation(size)
        if n:
            parts.append(self.choose(candidates, n))
            self.used[parts[-1]] = True
        return self.space.from_codes(np.concatenate(parts)[:, None])

    def metrics(self) -> dict[str, float]:
        return {"exemplars": float(np.count_nonzero(self.used))}


class RandomExemplars(ExemplarTeacher):
    """Unused examples at random: the baseline."""

    def choose(self, candidates: np.ndarray, k: int) -> np.ndarray:
        return candidates[:k]


class TopError(ExemplarTeacher):
    """The unused examples with the largest errors, which maximise the sum of errors exactly."""

    def choose(self, candidates: np.ndarray, k: int) -> np.ndarray:
        return candidates[self.worst(candidates, k)]


class SubsetSearch(ExemplarTeacher):
    """Searches for a subset that is good as a whole.

    A request for more than `max_subset` examples is shared among random parts of the pool, so that its
    cost is linear in the pool. σ is `bandwidth` times the median distance between the features of the
    `Index`. Without features no two examples are alike, and F is the sum of errors.
    """

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        bandwidth: float = 0.25,
        max_subset: int = 64,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.bandwidth = check_number("bandwidth", bandwidth, 0.01, 100)
        self.max_subset = check_integer("max_subset", max_subset, 1)

    @abstractmethod
    def search(self, candidates: np.ndarray, k: int) -> np.ndarray:
        """The positions of the best subset of k <= `max_subset` among more than k `candidates`."""

    def choose(self, candidates: np.ndarray, k: int) -> np.ndarray:
        count = -(-k // self.max_subset)
        parts = [(candidates[part::count], len(range(part, k, count))) for part in range(count)]
        return np.concatenate([part[self.search(part, n)] if n < len(part) else part for part, n in parts])

    def points(self, examples: np.ndarray) -> np.ndarray | None:
        """The features of `examples`, scaled so that similarity is exp(−distance²)."""
        features = self.index.item_features
        if features is None:
            return None
        centre, scale = self._centre_and_scale
        points = features[examples]
        points -= centre  # distances come from dot products, which are more exact near the origin
        points *= scale
        return points

    @cached_property
    def _centre_and_scale(self) -> tuple[np.ndarray, float]:
        features = self.index.item_features
        assert features is not None
        # The median of a fixed sample of pairs: a property of the data, the same for every seed.
        first, second = features[np.random.default_rng(0).integers(len(features), size=(2, 2000))]
        distances = np.linalg.norm(first - second, axis=1)
        median = np.median(distances[distances > 0]) if distances.any() else 1.0
        return first.mean(axis=0), float(1 / (np.sqrt(2) * self.bandwidth * max(median, 1e-6)))


class Greedy(SubsetSearch):
    """Builds the subset one example at a time, each the one that raises F most. The default selector."""

    def search(self, candidates: np.ndarray, k: int) -> np.ndarray:
        points = self.points(candidates)
        return (
            self.worst(candidates, k) if points is None else greedy_subset(self.errors(candidates), points, k)
        )


def diverse_fitness(errors: np.ndarray, points: np.ndarray) -> np.ndarray:
    """F of each subset, from errors (subsets, k) and scaled points (subsets, k, features)."""
    norms = np.einsum("skf,skf->sk", points, points)
    distances = norms[:, :, None] + norms[:, None, :] - 2 * points @ points.transpose(0, 2, 1)
    np.einsum("skk->sk", distances)[:] = np.inf
    return (errors * -np.expm1(-np.maximum(distances.min(axis=2), 0))).sum(axis=1)


def greedy_subset(errors: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    """Positions of k points, each with the largest exact gain in F, in O(points) memory."""
    errors = errors.astype(points.dtype)
    norms = np.einsum("nf,nf->n", points, points)

    def similarity(point: int) -> np.ndarray:
        # The lower clip keeps exp clear of subnormal numbers, which are slow.
        return np.exp(np.clip(points @ (2 * points[point]) - norms - norms[point], -50, 0))

    chosen = np.empty(k, np.intp)
    nearest = np.zeros_like(errors)  # each point's similarity to the closest other point chosen
    harm = np.zeros_like(errors)  # what the chosen points' terms of F would lose if it joined them
    for count in range(k):
        new = chosen[count] = int(np.argmax(errors * (1 - nearest) - harm))
        if count == k - 1:
            break
        to_new = similarity(new)
        earlier = chosen[:count]
        for member in earlier[to_new[earlier] > nearest[earlier]]:  # a few, on average
            before, after = nearest[member], to_new[member]
            harm -= errors[member] * (np.clip(similarity(member), before, after) - before)
        harm += errors[new] * np.maximum(to_new - nearest[new], 0)
        harm[new] = np.inf
        to_new[new] = 0
        np.maximum(nearest, to_new, out=nearest)
    return chosen
