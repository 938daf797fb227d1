"""PAIRED (Dennis et al., 2020): a builder makes levels on which an antagonist does better than the learner.

`currl.methods.paired` adds the antagonist to a run. Departures: the builder is feed-forward, sees its own
choices instead of a picture of the level, and has no noise input. It learns whenever enough levels have been
played, so the three players do not update in step.
"""

from typing import Any

import numpy as np

from currl.errors import check_integer, check_number
from currl.tasks import Array, Float, Index, RegionSpec, Tasks, TaskSpace
from currl.tasks.batch import FIRST_CODE, PLAYER
from currl.tasks.buildable import BuildableArray
from currl.teacher import Teacher
from currl.teachers.level_builder import LevelBuilder, input_count

PROTAGONIST, ANTAGONIST = range(2)  # the `player` of a task
BANDS = 16  # the choices for a number: equal parts of its range
BLOCKS_IN_FLIGHT = 16  # results for older levels are dropped
MAX_MOVES_TIMES_INPUTS = 2**20  # 256 MB for a minibatch


def regrets(returns: np.ndarray) -> np.ndarray:
    """From (levels, episodes, player): the antagonist's best return minus the protagonist's mean."""
    return returns[..., ANTAGONIST].max(axis=1) - returns[..., PROTAGONIST].mean(axis=1)


def _kinds_of_move(dimension: Any) -> list[tuple[int, int]]:
    if isinstance(dimension, BuildableArray):
        return dimension.moves
    return [(1, min(getattr(dimension, "size", BANDS), BANDS))]


class Paired(Teacher):
    """Hands out each level `episodes` times to the learner, and as often to the antagonist, player 1.

    The builder is paid the regret, in returns where `tell` gets them and else in scores. Each of its moves
    counts in `extra_steps`.
    """

    state_fields = (
        *("builder", "block", "choices", "log_chances", "values"),
        *("returns", "heard", "finished", "latest"),
    )
    uses = ("return",)

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        for name, each in space.dimensions.items():
            if isinstance(each, Index):
                return f"it builds levels, and {name!r} is an Index, which has no parts to choose"
            if isinstance(each, Array) and not isinstance(each, BuildableArray):
                return f"it builds levels move by move, so {name!r} must be a BuildableArray"
        kinds = [kind for each in space.dimensions.values() for kind in _kinds_of_move(each)]
        if sum(count for count, _ in kinds) * input_count(kinds) > MAX_MOVES_TIMES_INPUTS:
            return f"its builder's moves times their choices may not exceed {MAX_MOVES_TIMES_INPUTS:,}"
        return None

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        episodes: int = 2,
        levels_per_update: int = 256,
        builder_hidden: int = 64,
        builder_learning_rate: float = 1e-3,
        builder_entropy: float = 0.05,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.episodes = check_integer("episodes", episodes, 1, 256)
        self.levels_per_update = check_integer("levels_per_update", levels_per_update, 2, 4096)
        self.builder = LevelBuilder(
            [kind for each in space.dimensions.values() for kind in _kinds_of_move(each)],
            check_integer("builder_hidden", builder_hidden, 1, 1024),
            check_number("builder_learning_rate", builder_learning_rate, 0, 1),
            check_number("builder_entropy", builder_entropy, 0, 100),
            self.rng,
        )
        self.block = np.zeros((0, space.width))  # the codes of the levels that were built last
        # Task i is of level i // (2 · episodes). These rings hold the latest levels, by that number.
        slots = BLOCKS_IN_FLIGHT * self.levels_per_update
        self.choices = np.zeros((slots, self.builder.n_moves), np.int32)
        self.log_chances, self.values = np.zeros((2, slots, self.builder.n_moves), np.float32)
        self.returns = np.zeros((slots, 2 * self.episodes))  # the players take turns
        self.heard = np.zeros(self.returns.shape, bool)
        self.finished = np.zeros(slots, bool)  # all is heard, and the builder has yet to learn from it
        self.latest: dict[str, float] = {}

    def propose(self, n: int) -> Tasks:
        ids = np.arange(self.issued, self.issued + n)
        levels, turns = np.divmod(ids, 2 * self.episodes)
        table = np.zeros((n, FIRST_CODE + self.space.width))
        table[:, PLAYER] = turns % 2
        size, start = self.levels_per_update, 0
        while start < n:
            level = levels.item(start)
            if level % size == 0 and turns.item(start) == 0:
                self._build_block(level % len(self.returns))
            end = int(levels.searchsorted(level - level % size + size))
            table[start:end, FIRST_CODE:] = self.block[levels[start:end] % size]
            start = end
        self.extra_steps += self.builder.n_moves * int(np.count_nonzero(turns == 0))
        return Tasks(self.space, table)

    def _build_block(self, first_slot: int) -> None:
        built = choices, *_ = self.builder.build(self.levels_per_update, self.rng)
        parts, start = [], 0
        for dimension in self.space.dimensions.values():
            end = start + sum(count for count, _ in _kinds_of_move(dimension))
            parts.append(self._codes(dimension, choices[:, start:end]))
            start = end
        self.block = np.hstack(parts)
        slots = slice(first_slot, first_slot + self.levels_per_update)
        self.choices[slots], self.log_chances[slots], self.values[slots] = built
        self.heard[slots] = self.finished[slots] = False

    def _codes(self, dimension: Any, choices: np.ndarray) -> np.ndarray:
        if isinstance(dimension, BuildableArray):
            return dimension.build(choices)
        [(_, bands)] = _kinds_of_move(dimension)
        if isinstance(dimension, Float):
            return dimension.from_unit((choices + self.rng.random(choices.shape)) / bands)
        edges = np.array([band * dimension.size // bands for band in range(bands + 1)])
        return getattr(dimension, "low", 0) + self.rng.integers(edges[choices], edges[choices + 1])

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        ids, size = tasks.ids, self.levels_per_update
        levels, turns = np.divmod(ids, 2 * self.episodes)
        built = -(-self.issued // (2 * self.episodes * size)) * size
        known = (ids >= 0) & (ids < self.issued) & (levels >= built - len(self.returns))
        slots = levels[known] % len(self.returns)
        self.returns[slots, turns[known]] = signals.get("return", scores)[known]
        self.heard[slots, turns[known]] = True
        self.finished[slots] = self.heard[slots].all(axis=1)
        if np.count_nonzero(self.finished) >= size:
            self._teach_builder(np.flatnonzero(self.finished))

    def _teach_builder(self, slots: np.ndarray) -> None:
        rewards = regrets(self.returns[slots].reshape(len(slots), self.episodes, 2))
        self.builder.learn(
            self.choices[slots], self.log_chances[slots], self.values[slots], rewards, self.rng
        )
        self.latest = {
            "regret": float(rewards.mean()),
            "protagonist_return": float(self.returns[slots, PROTAGONIST::2].mean()),
            "antagonist_return": float(self.returns[slots, ANTAGONIST::2].mean()),
            "builder_entropy": -float(self.log_chances[slots].mean()),
        }
        self.heard[slots] = self.finished[slots] = False

    def metrics(self) -> dict[str, float]:
        return dict(self.latest)
