"""Simulated students, which learn in microseconds and whose best curriculum is known. NumPy only."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from currl.registry import Registry
from currl.tasks import Choice, Float, Int, Tasks, TaskSpace
from currl.teacher import Teacher

IMPOSSIBLE, TRIVIAL, CHANCE = -1, -2, -3  # in place of a level, for tasks that teach nothing


class Student(ABC):
    space: TaskSpace

    @abstractmethod
    def play(self, tasks: Tasks) -> np.ndarray:
        """Play each task once, and return its score. Those marked as untrained teach nothing."""

    @abstractmethod
    def best_tasks(self, n: int) -> Tasks:
        """What a teacher who could see inside the student would hand out."""

    @property
    @abstractmethod
    def has_learnt(self) -> bool: ...


class Chain(Student):
    """Practice on a level helps as far as the level before is mastered, and all skills fade.

    `level_of` places tasks on the chain. It has learnt when every level's skill is 0.8.
    """

    def __init__(
        self,
        space: TaskSpace,
        level_of: Callable[[Tasks], np.ndarray],
        levels: int,
        seed: int | None = None,
        rate: float = 0.02,
        fading: float = 5e-6,
    ) -> None:
        self.space, self.level_of, self.rate, self.fading = space, level_of, rate, fading
        self.rng = np.random.default_rng(seed)
        self.skill = np.zeros(levels)
        examples = space.sample(1000 * levels, 0)
        found, first = np.unique(level_of(examples), return_index=True)
        self._examples = examples[first[found >= 0]]  # a task of each level

    def practise(self, levels: np.ndarray) -> None:
        counts = np.bincount(levels[levels >= 0], minlength=len(self.skill))
        self.skill += (1 - (1 - self.rate * self._readiness()) ** counts) * (1 - self.skill)
        self.skill *= (1 - self.fading) ** len(levels)

    def _readiness(self) -> np.ndarray:
        return np.append(1, self.skill[:-1] ** 4)

    def play(self, tasks: Tasks) -> np.ndarray:
        levels = self.level_of(tasks)
        self.practise(levels[tasks.train])
        chances = np.append(self.skill, [0.5, 1, 0])  # so that the negative levels index their own
        return (self.rng.random(len(levels)) < chances[levels]).astype(float)

    def best_tasks(self, n: int) -> Tasks:
        return self._examples[np.full(n, np.argmax(self.skill < 0.82))]  # the first unlearnt level

    @property
    def has_learnt(self) -> bool:
        return bool(self.skill.min() >= 0.8)


class Hypercube(Student):
    """The toy space of Portelas et al. (2019): a grid of 10 cells a side, unlocked from one corner outwards.

    An unlocked cell's score rises by 0.01 with each visit, up to 1. It is mastered at 0.75, which unlocks its
    higher neighbours. The student has learnt when 90% of the cells are mastered.
    """

    def __init__(self, seed: int | None = None, dimensions: int = 2) -> None:
        self.space = TaskSpace(**{f"x{axis}": Float(0, 1) for axis in range(dimensions)})
        self.visits = np.zeros((10,) * dimensions, np.int64)
        self.unlocked = np.zeros(self.visits.shape, bool)
        self.unlocked.flat[0] = True

    def play(self, tasks: Tasks) -> np.ndarray:
        scores = np.zeros(len(tasks))
        trained = tasks.train.tolist()
        for row, cell in enumerate(map(tuple, _bins(tasks.codes, 10).tolist())):
            if self.unlocked[cell]:
                self.visits[cell] = visits = min(self.visits[cell] + trained[row], 100)
                scores[row] = visits / 100
                if visits == 75:
                    self.unlocked[tuple(slice(at, at + 2) for at in cell)] = True
        return scores

    def best_tasks(self, n: int) -> Tasks:
        cell = np.argwhere(self.unlocked & (self.visits < 75))[:1]
        return self.space.from_codes((cell.repeat(n, axis=0) + 0.5) / 10)

    @property
    def has_learnt(self) -> bool:
        return bool(np.count_nonzero(self.visits >= 75) >= 0.9 * self.visits.size)


def _bins(unit: np.ndarray, count: int) -> np.ndarray:
    return np.minimum(unit * count, count - 1).astype(np.int64)


def _own_level(tasks: Tasks) -> np.ndarray:
    return tasks["level"]


def _in_a_corner(tasks: Tasks) -> np.ndarray:
    return np.where(tasks.codes.max(axis=1) < 0.25, _bins(4 * tasks["x"], 10), IMPOSSIBLE)


def _at_the_end(tasks: Tasks) -> np.ndarray:
    return np.where(tasks["x"] > 0.9, _bins(10 * tasks["x"] - 9, 10), TRIVIAL)


def _beside_coin_flips(tasks: Tasks) -> np.ndarray:
    return np.where(tasks["coin"], CHANCE, tasks["level"])


def _by_the_larger_of_two(tasks: Tasks) -> np.ndarray:
    return _bins(np.maximum(tasks["x3"], tasks["x11"]), 10)


_UNIT = Float(0, 1)
_STUDENTS: dict[str, Callable[..., Student] | str] = {
    "chain": partial(Chain, TaskSpace(level=Int(0, 19)), _own_level, 20),
    "forgetting": partial(Chain, TaskSpace(level=Int(0, 9)), _own_level, 10, fading=1.2e-4),
    "mostly-impossible": partial(Chain, TaskSpace(x=_UNIT, y=_UNIT), _in_a_corner, 10),
    "mostly-trivial": partial(Chain, TaskSpace(x=_UNIT), _at_the_end, 10),
    "chance": partial(Chain, TaskSpace(level=Int(0, 9), coin=Choice([False, True])), _beside_coin_flips, 10),
    "irrelevant": partial(Chain, TaskSpace(**{f"x{n}": _UNIT for n in range(20)}), _by_the_larger_of_two, 10),
    "hypercube": Hypercube,
}
STUDENTS: Registry[Callable[..., Student]] = Registry("student", None, _STUDENTS)


def make_student(name: str, seed: int | None = None) -> Student:
    return STUDENTS[name](seed=seed)


def episodes_to_learn(
    student: Student, teacher: Teacher | None, max_episodes: int = 200_000, batch_size: int = 8
) -> int | None:
    """The episodes it needs, or None if over `max_episodes`. With no teacher, it plays its best tasks."""
    for episodes in range(batch_size, max_episodes + 1, batch_size):
        tasks = student.best_tasks(batch_size) if teacher is None else teacher.ask(batch_size)
        scores = student.play(tasks)
        if student.has_learnt:
            return episodes
        if teacher is not None:
            teacher.tell(tasks, scores)
    return None
