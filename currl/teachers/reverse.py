"""The reverse curriculum (Florensa et al., 2017): begin at the goal, and walk the starts outwards.

Departures: a new start is the end of a few random walks in a row, not a draw from a large pool of their
states. Easy starts are stored too, and the newest stored ones always seed walks. Where tasks also vary the
goal, starts grow outwards from every goal of the target.
"""

import numpy as np

from currl.errors import CurrlError, check_integer, check_number
from currl.tasks import Array, RegionSpec, Tasks, TaskSpace
from currl.tasks.states import Goal, Start
from currl.teachers.labelling import INTERMEDIATE, TOO_EASY, TOO_HARD, LabellingTeacher

_WHAT_TO_ADD = (
    "it needs an environment that can be reset to a given state. Make reset() begin at "
    "options['task']['start'], make step() report the state as info['state'], and give the space the "
    "dimension start=currl.Start(shape, low, high, goal=the_solved_state, walk=currl.RandomWalk(env))"
)


class Reverse(LabellingTeacher):
    """Walks from the starts that were intermediate in the last round, and replays `replay_share` of old ones.

    A new start takes between 1 and `max_walks` walks, whose steps are counted in `extra_steps`.
    `target_share` of the new tasks are drawn from the target. Any other `Array` with a `mutate` function
    stands in for a `Start`; having no goal, it begins from random draws.
    """

    state_fields = ("seeds",)

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        rollouts: int = 3,
        round_tasks: int = 128,
        min_success: float = 0.1,
        max_success: float = 0.9,
        max_walks: int = 4,
        replay_share: float = 1 / 3,
        spacing: float = 0.03,
        target_share: float = 0.0,
    ) -> None:
        super().__init__(
            space, seed, target, rollouts, round_tasks, min_success, max_success, replay_share, spacing
        )
        self.max_walks = check_integer("max_walks", max_walks, 1, 1000)
        self.target_share = check_number("target_share", target_share, 0, 1)
        self._starts = {name: each for name, each in space.dimensions.items() if isinstance(each, Start)}
        self._goal_columns = {
            name: self._goal_of(name) for name, each in self._starts.items() if each.goal is None
        }
        self.seeds = np.zeros((0, space.width))  # with none, walks begin at the goal

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        editable = any(isinstance(each, Array) and each.mutator for each in space.dimensions.values())
        return None if editable else _WHAT_TO_ADD

    def _goal_of(self, start: str) -> slice:
        for name, dimension in self.space.dimensions.items():
            if isinstance(dimension, Goal) and dimension.shape == self._starts[start].shape:
                return self.space.columns[name]
        raise CurrlError(
            f"The dimension {start!r} has no goal to walk from. Give its Start goal=the_solved_state."
        )

    def _at_goal(self, n: int) -> Tasks:
        tasks = self.target.sample(n, self.rng) if self._starts else self.space.sample(n, self.rng)
        for name, start in self._starts.items():
            goals = tasks.codes[:, self._goal_columns[name]] if start.goal is None else start.goal
            tasks.codes[:, self.space.columns[name]] = np.clip(goals, start.low, start.high)
        return tasks

    def draw(self, n: int) -> np.ndarray:
        if len(self.seeds):
            tasks = self.space.from_codes(self.seeds[self.rng.integers(len(self.seeds), size=n)])
        else:
            tasks = self._at_goal(n)
        walks = self.rng.integers(1, self.max_walks + 1, n)
        if (aimed := self.rng.random(n) < self.target_share).any():
            tasks.codes[aimed], walks[aimed] = self.target.sample(int(aimed.sum()), self.rng).codes, 0
        for done in range(walks.max()):
            tasks.codes[walks > done] = self.space.mutate(tasks[walks > done], self.rng).codes
        self.extra_steps += int(walks.sum()) * sum(start.walk_steps for start in self._starts.values())
        return tasks.codes

    def learn(self, codes: np.ndarray, labels: np.ndarray, reports: np.ndarray) -> None:
        if (labels == TOO_HARD).all():  # fall back on old starts, and on the goal
            self.seeds = np.concatenate([self.replay.codes, self._at_goal(self.round_tasks).codes])
            return
        # Where nearly all is easy, the few intermediate starts are bad luck, and lie anywhere. The store's
        # newest starts mark the edge of what has been explored, so they keep the walks moving outwards.
        self.replay.add(codes[labels == TOO_EASY], self.rng)
        newest = self.replay.codes[-max(self.round_tasks // 8, 1) :]
        self.seeds = np.concatenate([codes[labels == INTERMEDIATE], newest])
