"""Evolutionary exemplar selection (Sun and Dai).

A chromosome is k unused examples, and the first population is disjoint. Fitness is the sum of squared
errors, less the population's minimum. Parents are drawn by roulette and crossed at one or two points.
The best chromosome seen is handed out.

Departures:
- The paper gives no population size, number of generations or crossover rate. The defaults are ours.
- A gene that crossover has doubled is replaced by a random example, since a subset holds k different ones.
- `fitness="diverse"`, a fitness of your own, mutation and elitism are additions, and off by default.
"""

from collections.abc import Callable

import numpy as np

from currl.errors import CurrlError, check_integer, check_number, unknown
from currl.tasks import RegionSpec, TaskSpace
from currl.teachers.exemplars import SubsetSearch, diverse_fitness

#: (examples, their losses), both (population, k), to one number a chromosome; higher is better.
Fitness = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Genetic(SubsetSearch):
    """Evolves each subset that is asked for.

    `fitness` is "error" (the paper's), "diverse", or a function. `mutation` is a probability for each
    gene, and `elite` chromosomes survive unchanged: 0 and 0 for the paper's fitness, else 0.1 and 1.
    """

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        fitness: str | Fitness = "error",
        population: int = 50,
        generations: int = 30,
        crossover_points: int = 1,
        crossover_rate: float = 1.0,
        mutation: float | None = None,
        elite: int | None = None,
        bandwidth: float = 0.25,
        max_subset: int = 64,
    ) -> None:
        super().__init__(space, seed=seed, target=target, bandwidth=bandwidth, max_subset=max_subset)
        if not callable(fitness) and fitness not in ("error", "diverse"):
            raise unknown("fitness", fitness, ["error", "diverse"])
        self.fitness = fitness
        self.population = check_integer("population", population, 1)
        self.generations = check_integer("generations", generations, 0)
        self.crossover_points = check_integer("crossover_points", crossover_points, 1, 2)
        self.crossover_rate = check_number("crossover_rate", crossover_rate, 0, 1)
        usual_mutation, usual_elite = (0.0, 0) if fitness == "error" else (0.1, 1)
        self.mutation = check_number("mutation", usual_mutation if mutation is None else mutation, 0, 1)
        self.elite = check_integer("elite", usual_elite if elite is None else elite, 0, self.population)

    def search(self, candidates: np.ndarray, k: int) -> np.ndarray:
        evaluate = self._evaluator(candidates)
        # Candidates come shuffled, so consecutive runs of them are disjoint random subsets.
        size = min(self.population, len(candidates) // k)
        chromosomes = np.arange(size * k).reshape(size, k)
        fitness = evaluate(chromosomes)
        best, best_fitness = chromosomes[fitness.argmax()], fitness.max()
        for _ in range(self.generations if k > 1 or self.mutation else 0):  # one gene cannot be crossed
            children = self._children(chromosomes, fitness, len(candidates))
            if self.elite:
                children[: self.elite] = chromosomes[np.argsort(-fitness)[: self.elite]]
            chromosomes, fitness = children, evaluate(children)
            if fitness.max() > best_fitness:
                best, best_fitness = chromosomes[fitness.argmax()], fitness.max()
            if not self.mutation and (chromosomes == chromosomes[0]).all():
                break  # nothing new can arise
        return best

    def _evaluator(self, candidates: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        errors, function = self.errors(candidates), self.fitness

        def evaluate(chromosomes: np.ndarray) -> np.ndarray:
            if callable(function):
                examples = candidates[chromosomes]
                fitness = np.asarray(function(examples, self.losses[examples]), float)
                if fitness.shape != (len(chromosomes),) or not np.isfinite(fitness).all():
                    raise CurrlError(
                        f"fitness must return one finite number for each of {len(chromosomes)} subsets, not "
                        f"{fitness!r:.80}. The loss of an example is NaN until its score is told."
                    )
                return fitness
            points = self.points(candidates[chromosomes]) if function == "diverse" else None
            return (
                errors[chromosomes].sum(1) if points is None else diverse_fitness(errors[chromosomes], points)
            )

        return evaluate

    def _children(self, chromosomes: np.ndarray, fitness: np.ndarray, candidates: int) -> np.ndarray:
        pairs = -(-len(chromosomes) // 2)
        mothers, fathers = chromosomes[roulette(fitness, 2 * pairs, self.rng).reshape(2, pairs)]
        children = crossover(mothers, fathers, self.crossover_points, self.crossover_rate, self.rng)
        children = children[: len(chromosomes)]
        if self.mutation:
            mutated = self.rng.random(children.shape) < self.mutation
            children[mutated] = self.rng.integers(candidates, size=np.count_nonzero(mutated))
        _replace_doubled_genes(children, candidates, self.rng)
        return children


def roulette(fitness: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """n positions, drawn in proportion to fitness less its minimum; uniformly if all tie."""
    wheel = np.cumsum(fitness - fitness.min())
    if wheel[-1] == 0:
        return rng.integers(len(fitness), size=n)
    return np.searchsorted(wheel / wheel[-1], rng.random(n), side="right")


def crossover(
    mothers: np.ndarray, fathers: np.ndarray, points: int, rate: float, rng: np.random.Generator
) -> np.ndarray:
    """Two children of each pair, (2 * pairs, k), that swap parents at `points` different cuts."""
    pairs, k = mothers.shape
    cuts = rng.random((pairs, k - 1)).argsort(axis=1)[:, :points] + 1
    swapped = np.logical_xor.reduce(np.arange(k) >= cuts[:, :, None], axis=1)
    swapped &= rng.random((pairs, 1)) < rate
    return np.concatenate([np.where(swapped, fathers, mothers), np.where(swapped, mothers, fathers)])


def _replace_doubled_genes(chromosomes: np.ndarray, candidates: int, rng: np.random.Generator) -> None:
    ordered = np.sort(chromosomes, axis=1)
    for row in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)):
        genes = chromosomes[row]
        doubled = np.ones(len(genes), bool)
        doubled[np.unique(genes, return_index=True)[1]] = False
        fresh = rng.choice(candidates, len(genes), replace=False)  # enough of these are not yet genes
        genes[doubled] = fresh[(fresh[:, None] != genes).all(axis=1)][: np.count_nonzero(doubled)]
