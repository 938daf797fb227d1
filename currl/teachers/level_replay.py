"""Prioritised level replay (Jiang et al., 2021), its robust form, and ACCEL (Parker-Holder et al., 2022).

Departures: replay is decided for each episode, not each rollout, so a priority is one episode's. A full
buffer drops its level of lowest priority, whatever its age. The robust forms default to positive value loss,
since MaxMC compares raw returns with values, which is wrong when the learner's rewards are normalised.
"""

import math
from typing import Any, ClassVar

import numpy as np

from currl.errors import CurrlError, check_integer, check_number, unknown
from currl.tasks import Array, RegionSpec, Tasks, TaskSpace
from currl.tasks.states import Start
from currl.teacher import Teacher
from currl.teachers.level_buffer import LevelBuffer
from currl.teachers.stock import Stock

MAX_BUFFER_CODES = 500_000_000
MAX_WAITING_EDITS = 1024
_NEEDS = {
    "value_loss": ("value_loss",),
    "positive_value_loss": ("positive_value_loss",),
    "max_mc": ("return", "mean_value"),
}


class Plr(Teacher):
    """Replays the levels on which the learner's value estimates were worst. A task is a level.

    Once the buffer is half full, `replay_probability` of the tasks are replays. By default that is 0.5, or
    for a space that fits in the buffer, the share of its levels that have been seen.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("buffer", "fresh", "replays")
    trains_on_new_levels = True

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        priority: str | None = None,
        capacity: int = 4000,
        replay_probability: float | None = None,
        temperature: float = 0.3,
        staleness: float = 0.3,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        self.priority = priority or ("value_loss" if self.trains_on_new_levels else "positive_value_loss")
        if self.priority not in _NEEDS:
            raise unknown("priority", self.priority, _NEEDS)
        self.needs = _NEEDS[self.priority]
        levels = math.prod(getattr(each, "size", math.inf) for each in space.dimensions.values())
        check_integer("capacity", capacity, 1, MAX_BUFFER_CODES // (space.width + 30))
        if replay_probability is None:
            replay_probability = 0.5 if levels > capacity else 0
        self.replay_probability = check_number("replay_probability", replay_probability, 0, 1)
        if replay_probability == 0 and levels > capacity and not self.trains_on_new_levels:
            raise CurrlError("This teacher trains only on replays, so replay_probability must be above 0.")
        self.buffer = LevelBuffer(
            space.width,
            int(min(capacity, levels)),
            check_number("temperature", temperature, 0.01, 100),
            check_number("staleness", staleness, 0, 1),
        )
        self.fresh = Stock(space)
        self.replays = 0

    def propose(self, n: int) -> Tasks:
        buffer = self.buffer
        table = self.fresh.take(n, lambda count: self.space.sample(count, self.rng)).table.copy()
        tasks = Tasks(self.space, table)
        chance = self.replay_probability if 2 * buffer.size >= len(buffer.codes) else 0
        replayed = buffer.replay(tasks, chance, self.rng)
        self.replays += int(np.count_nonzero(replayed))
        return tasks if self.trains_on_new_levels else tasks.marked(train=replayed)

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        if self.priority == "max_mc":
            self.buffer.offer(tasks, np.negative(signals["mean_value"]), signals["return"])
        else:
            self.buffer.offer(tasks, signals[self.priority], np.zeros(len(scores)))

    def metrics(self) -> dict[str, float]:
        size = self.buffer.size
        return {
            "levels": size,
            "mean_priority": float(self.buffer.priorities[:size].mean()) if size else 0.0,
            "replayed_share": self.replays / max(self.issued, 1),
        }

    def status(self) -> str:
        size, half = self.buffer.size, -(-len(self.buffer.codes) // 2)
        return (
            f"{size:,} of the {half:,} levels that replay waits for"
            if size < half and self.replay_probability
            else ""
        )


class RobustPlr(Plr):
    """As `Plr`, but a new level is only played and scored. The learner trains on replays alone."""

    trains_on_new_levels = False


class Accel(RobustPlr):
    """As `RobustPlr`, and each replay is followed by an edited copy, which is scored for the buffer."""

    state_fields = ("edited",)
    edited: np.ndarray | None = None  # codes that wait to be handed out
    uncounted_walk_steps = 0  # a `Start` is edited by a random walk, which a run counts and clears at once

    @classmethod
    def cannot_serve(cls, space: TaskSpace) -> str | None:
        editable = any(isinstance(each, Array) and each.mutator for each in space.dimensions.values())
        return None if editable else "it edits levels, so it needs an Array with a mutate function"

    def propose(self, n: int) -> Tasks:
        if self.edited is None or not len(self.edited):
            return super().propose(n)
        children, self.edited = self.space.from_codes(self.edited[:n]).marked(train=False), self.edited[n:]
        return (
            children
            if len(children) == n
            else Tasks.concatenate([children, super().propose(n - len(children))])
        )

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        replays = tasks[tasks.train & (tasks.ids >= 0)]
        if len(replays):  # first, so that an error in the user's function leaves the buffer as it was
            children = self.space.mutate(replays[-MAX_WAITING_EDITS:], self.rng).codes
            waiting = children if self.edited is None else np.concatenate([self.edited, children])
            self.edited = waiting[-MAX_WAITING_EDITS:]
            starts = [each for each in self.space.dimensions.values() if isinstance(each, Start)]
            walk_steps = len(children) * sum(start.walk_steps for start in starts)
            self.extra_steps += walk_steps
            self.uncounted_walk_steps += walk_steps
        super().observe(tasks, scores, **signals)
