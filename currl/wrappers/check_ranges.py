"""The parts of a task space that `check_env` samples, and what a random policy scored in them."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from currl.tasks import Choice, Dimension, Float, Index, Int, Region, Tasks, TaskSpace

BANDS = 4  # of a range
MAX_CHOICES = 16
MIN_EPISODES = 10  # before a part is said to score always or never


def contrasting_values(dimension: Dimension, rng: np.random.Generator) -> np.ndarray:
    """(k, width) distinct codes that span a dimension."""
    if isinstance(dimension, Choice):
        codes = np.linspace(0, dimension.size - 1, MAX_CHOICES).round()[:, None]
    elif isinstance(dimension, Int | Float):
        codes = np.vstack([[[dimension.low], [dimension.high]], dimension.sample(2, rng)])
    else:
        codes = dimension.sample(4, rng)
    return np.unique(codes, axis=0)


def corners(space: TaskSpace) -> tuple[Region, Region]:
    """Every ordered dimension at its low end, and every one at its high end."""
    ends = {
        name: (each.values[0], each.values[-1]) if isinstance(each, Choice) else (each.low, each.high)
        for name, each in space.dimensions.items()
        if isinstance(each, Choice | Int | Float) and not isinstance(each, Index)
    }
    low, high = (Region(space, {name: Choice([pair[end]]) for name, pair in ends.items()}) for end in (0, 1))
    return low, high


def _bands(dimension: Dimension) -> list[Any]:
    """Pins that cut a dimension up. Positions and arrays have no order to cut by."""
    if isinstance(dimension, Choice):
        positions = np.unique(np.linspace(0, dimension.size - 1, MAX_CHOICES).round().astype(int))
        return [Choice([dimension.values[position]]) for position in positions]
    if isinstance(dimension, Float):
        return list(itertools.pairwise(dimension.from_unit(np.linspace(0, 1, BANDS + 1)).tolist()))
    if isinstance(dimension, Int) and not isinstance(dimension, Index):
        edges = sorted({dimension.low + dimension.size * band // BANDS for band in range(BANDS + 1)})
        return [(low, above - 1) for low, above in itertools.pairwise(edges)]
    return []


@dataclass
class Part:
    region: Region
    episodes: int = 0
    steps: int = 0


class Survey:
    """Shares steps equally among the parts, so those with short episodes, often the easy ones, get more."""

    def __init__(self, space: TaskSpace) -> None:
        self.space = space
        self.bands = {name: _bands(dimension) for name, dimension in space.dimensions.items()}
        self.corners = corners(space)
        banded = [Region(space, {name: pin}) for name, pins in self.bands.items() for pin in pins]
        self.parts = [Part(region) for region in (*self.corners, Region(space), *banded)]
        self.tasks: list[Tasks] = []
        self.scores: list[float] = []
        self.steps = 0
        self.is_constant = True

    def next_part(self, most_episodes: int) -> Part | None:
        open_parts = [part for part in self.parts if part.episodes < most_episodes]
        return min(open_parts, key=lambda part: part.steps, default=None)

    def add(self, part: Part, task: Tasks, score: float | None, steps: int) -> None:
        """`score` is None for an episode that did not end."""
        part.episodes += 1
        part.steps += steps
        self.steps += steps
        if score is not None:
            self.tasks.append(task)
            self.scores.append(score)
            self.is_constant = self.is_constant and score == self.scores[0]

    def ranges_scoring(self, score: float) -> str:
        """In words, where every episode had exactly this score. Empty if nowhere."""
        tasks, matches = Tasks.concatenate(self.tasks), np.equal(self.scores, score)
        named = np.zeros(len(tasks), bool)
        phrases = []

        def note(words: str, inside: np.ndarray) -> None:
            if inside.sum() >= MIN_EPISODES:
                phrases.append(f"{words} ({inside.sum()} episodes)")
                named[inside] = True

        for name, pins in self.bands.items():
            bands = [(pin, Region(self.space, {name: pin}).contains(tasks)) for pin in pins]
            for alike, run in itertools.groupby(bands, lambda band: band[1].any() and matches[band[1]].all()):
                if alike:
                    run_pins, insides = zip(*run, strict=True)
                    note(f"{name} is {_in_words(self.space[name], run_pins)}", np.any(insides, axis=0))
        for corner in self.corners:
            inside = corner.contains(tasks)
            if matches[inside].all() and not named[inside].all():
                pins_by_name: Any = corner.spec
                note(
                    " and ".join(
                        f"{name} is {_in_words(self.space[name], [pin])}"
                        for name, pin in pins_by_name.items()
                    ),
                    inside,
                )
        return ", or ".join(phrases)


def _in_words(dimension: Dimension, pins: Any) -> str:
    if isinstance(pins[0], Choice):
        values = [pin.values[0] for pin in pins]
        return " or ".join(
            repr(value) if len(repr(value)) <= 40 else f"its value at index {dimension.encode(value)}"
            for value in values
        )
    low, high = (f"{end:.4g}" if isinstance(end, float) else str(end) for end in (pins[0][0], pins[-1][1]))
    return low if low == high else f"{low} to {high}"
