"""Levels of the 13×13 maze: random, edited and built ones, layouts as text, and mazes for validation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from currl.errors import CurrlError, check_integer
from currl.tasks import TaskSpace
from currl.tasks.buildable import BuildableArray

SIDE = 13
FLOOR, WALL, GOAL, AGENT = range(4)  # the agent's cell holds AGENT + its heading: right, down, left or up
LETTERS = ".#G>v<^"
EDITS = 5


def level_space(walls: int = 60) -> TaskSpace:
    """Levels with `walls` wall positions, drawn with replacement. They may be unsolvable."""
    generate = partial(random_levels, walls=check_integer("walls", walls, 0, SIDE**2 - 2))
    moves = [(1, SIDE**2), (1, SIDE**2), (1, 4), *[(walls, SIDE**2)] * (walls > 0)]
    makers: dict[str, Any] = {"sample": generate, "mutate": edited_levels, "build": built_levels}
    return TaskSpace(level=BuildableArray((SIDE, SIDE), FLOOR, AGENT + 3, np.int8, moves=moves, **makers))


def random_levels(n: int, rng: np.random.Generator, walls: int = 60) -> np.ndarray:
    cells = np.zeros((n, SIDE**2), np.int8)
    cells[np.arange(n)[:, None], rng.integers(SIDE**2, size=(n, walls))] = WALL
    return _with_agent_and_goal(cells, rng)


def _with_agent_and_goal(cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows = np.arange(len(cells))
    keys = rng.random(cells.shape, np.float32) - (cells != FLOOR)  # the highest two are floor, chosen evenly
    goals = keys.argmax(axis=1)
    keys[rows, goals] = -1
    cells[rows, goals] = GOAL
    cells[rows, keys.argmax(axis=1)] = AGENT + rng.integers(4, size=len(cells))
    return cells.reshape(-1, SIDE, SIDE)


def edited_levels(levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Five edits each: nothing, flip a wall, or move the goal. One on the agent or goal is void."""
    cells, rows = levels.reshape(len(levels), -1).copy(), np.arange(len(levels))
    for kinds, places in zip(
        rng.integers(3, size=(EDITS, len(cells))),
        rng.integers(SIDE**2, size=(EDITS, len(cells))),
        strict=True,
    ):
        free = cells[rows, places] <= WALL
        flips, moves = free & (kinds == 1), free & (kinds == 2)
        cells[flips, places[flips]] ^= WALL
        cells[moves[:, None] & (cells == GOAL)] = FLOOR
        cells[moves, places[moves]] = GOAL
    return cells.reshape(levels.shape)


def built_levels(choices: np.ndarray) -> np.ndarray:
    """From rows of the goal's cell, the agent's cell, its heading, and the cells of walls.

    An agent on the goal moves to the next cell, and a wall on either is void.
    """
    cells, rows = np.zeros((len(choices), SIDE**2), np.int8), np.arange(len(choices))
    goals, agents, headings = choices[:, :3].T
    cells[rows[:, None], choices[:, 3:]] = WALL
    cells[rows, goals] = GOAL
    cells[rows, (agents + (agents == goals)) % SIDE**2] = AGENT + headings
    return cells.reshape(-1, SIDE, SIDE)


def validation_levels(n: int, rng: np.random.Generator) -> np.ndarray:
    """Perfect mazes and houses of rooms, in turn. All can be solved."""
    walls = [(_rooms if number % 2 else _perfect_maze)(rng) for number in range(n)]
    return _with_agent_and_goal(np.array(walls, np.int8).reshape(n, SIDE**2), rng)


def _perfect_maze(rng: np.random.Generator) -> np.ndarray:
    lines = list(range(1, SIDE, 2))
    return _connected_rooms(lines, lines, rng, extra_doors=0)


def _rooms(rng: np.random.Generator) -> np.ndarray:
    lines = []
    for count in rng.integers(2, 4, size=2).tolist():
        even = np.linspace(-1, SIDE, count + 2)[1:-1]
        lines.append((even + rng.uniform(-0.7, 0.7, count)).round().astype(int).tolist())
    return _connected_rooms(lines[0], lines[1], rng, extra_doors=0.3)


def _connected_rooms(
    rows: list[int], columns: list[int], rng: np.random.Generator, extra_doors: float
) -> np.ndarray:
    """Walls along the given lines, and doors by a random depth-first walk through the rooms between them."""
    walls = np.zeros((SIDE, SIDE), bool)
    walls[rows] = walls[:, columns] = True
    lines = [-1, *rows, SIDE], [-1, *columns, SIDE]
    shape = (len(rows) + 1, len(columns) + 1)

    def open_door(room: tuple[int, ...], other: tuple[int, ...]) -> None:
        door = (
            edges[max(at, to)] if at != to else rng.integers(edges[at] + 1, edges[at + 1])
            for edges, at, to in zip(lines, room, other, strict=True)
        )
        walls[tuple(door)] = False

    def visit(room: tuple[int, ...], came_from: tuple[int, ...] | None) -> None:
        seen.add(room)
        for step in rng.permutation([[0, 1], [1, 0], [0, -1], [-1, 0]]):
            other = tuple((room + step).tolist())
            if other == came_from or not all(0 <= at < size for at, size in zip(other, shape, strict=True)):
                continue
            if other not in seen:
                open_door(room, other)
                visit(other, room)
            elif rng.random() < extra_doors / 2:  # each such pair is met from both sides
                open_door(room, other)

    seen: set[tuple[int, ...]] = set()
    visit(tuple(rng.integers(shape).tolist()), None)
    return walls


def read_level(rows: Sequence[str], name: str = "The layout") -> np.ndarray:
    """From rows of `#` wall, `.` floor, `G` goal and one of `>v<^`. A small one is walled in."""
    if (
        isinstance(rows, str)
        or not isinstance(rows, Sequence)
        or not all(isinstance(row, str) for row in rows)
    ):
        raise CurrlError(f"{name} must be a list of rows of text, not {rows!r:.80}.")
    rows = [row.strip().replace("g", "G").replace("V", "v") for row in rows if row.strip()]
    text = "".join(rows)
    if strange := sorted(set(text) - set(LETTERS)):
        raise CurrlError(f"{name} holds {strange}. Use only the letters {LETTERS}")
    if text.count("G") != 1 or sum(map(text.count, LETTERS[AGENT:])) != 1:
        raise CurrlError(f"{name} needs exactly one G, and exactly one of {LETTERS[AGENT:]}")
    if len(set(map(len, rows))) > 1 or max(len(rows), len(rows[0])) > SIDE:
        raise CurrlError(f"{name} needs at most {SIDE} rows, all of one length, which is at most {SIDE}.")
    level = np.full((SIDE, SIDE), WALL, np.int8)
    level[: len(rows), : len(rows[0])] = [[LETTERS.index(letter) for letter in row] for row in rows]
    return level


def level_text(level: np.ndarray) -> list[str]:
    return ["".join(LETTERS[cell] for cell in row) for row in level.tolist()]
