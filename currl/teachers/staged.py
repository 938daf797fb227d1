"""Hand-written lessons, taken in order: the curriculum of ML-Agents and of RLlib's example.

Beyond those, a learner that fails can be sent back, and earlier lessons are rehearsed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from currl.errors import CurrlError, check_number, unknown
from currl.tasks import Region, RegionSpec, Tasks, TaskSpace
from currl.teachers.ladder import Box, covers, ladder
from currl.teachers.promotion import Rule, Stages

DEFAULT_LESSONS = 8
_RULE_OPTIONS = [field.name for field in fields(Rule)]


class Staged(Stages):
    """A lesson is a dict of pins, as a target is, and may override any option of the `Rule`.

    A lesson that is a list of such dicts goes under the key "tasks" if it has overrides. Without lessons,
    all ordered dimensions rise together. A target that the last lesson lacks becomes one more lesson.
    """

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        lessons: Sequence[RegionSpec] | None = None,
        promote_score: float | None = None,
        promote_steps: int | None = None,
        patience_episodes: int | None = None,
        demote_score: float | None = None,
        window_episodes: int = 100,
        rehearsal: float = 0.1,
        descending: Sequence[str] = (),
    ) -> None:
        super().__init__(space, seed, target, check_number("rehearsal", rehearsal, 0, 0.99))
        rule = Rule(promote_score, promote_steps, patience_episodes, demote_score, window_episodes)
        if lessons is None:
            self.lessons = [(region, rule) for region in self._default_lessons(descending)]
        elif isinstance(lessons, str) or not isinstance(lessons, Sequence) or not lessons:
            raise CurrlError(f"lessons is a list of dicts, such as [{{'size': 5}}, ...], not {lessons!r}.")
        elif descending:
            raise CurrlError("descending shapes only the default lessons. Leave it out, or the lessons.")
        else:
            self.lessons = [self._read(position, lesson, rule) for position, lesson in enumerate(lessons)]
            if not self.target.is_whole and not covers(self.lessons[-1][0], self.target):
                self.lessons.append((self.target, rule))
        self.n_stages = len(self.lessons)
        if any(rule.promote_steps for _, rule in self.lessons):
            self.needs = ("length",)
        self._enter(0)

    def _read(self, position: int, lesson: Any, rule: Rule) -> tuple[Region, Rule]:
        try:
            if not isinstance(lesson, Mapping):
                return Region(self.space, lesson), rule
            pins = {name: pin for name, pin in lesson.items() if name in self.space.dimensions}
            overrides = {name: value for name, value in lesson.items() if name not in pins}
            if "tasks" in overrides and pins:
                raise CurrlError(f"Move the pins of {list(pins)} under 'tasks', or leave 'tasks' out.")
            spec = overrides.pop("tasks", pins)
            for name in overrides:
                if name not in _RULE_OPTIONS:
                    raise unknown("dimension or option", name, [*self.space.dimensions, *_RULE_OPTIONS])
            return Region(self.space, spec), replace(rule, **overrides)
        except CurrlError as error:
            raise CurrlError(f"lessons[{position}]: {error}") from None

    def _default_lessons(self, descending: Sequence[str]) -> list[Region]:
        rungs = ladder(self.target, descending, DEFAULT_LESSONS)
        count = max((each.count for each in rungs.values()), default=1)
        lessons: list[Region] = []
        for lesson in range(count):
            spans = {}
            for name, each in rungs.items():
                level = lesson * each.count // count
                # The longest dimensions move on; a short one keeps its easy values, or it would be a cliff.
                spans[name] = each.span(level if each.count == count else 0, level)
            lessons.append(Box(self.space, spans))
        same = covers(lessons[-1], self.target) and covers(self.target, lessons[-1])
        return lessons if same else [*lessons, self.target]

    def _lesson(self, stage: int) -> tuple[Region, Rule]:
        return self.lessons[stage]

    def _has_side_tasks(self) -> bool:
        return self._stage > 0 and self._side.fraction > 0

    def _side_tasks(self, n: int) -> Tasks:
        counts = np.bincount(self.rng.integers(self._stage, size=n))
        parts = [self.lessons[stage][0].sample(counts[stage], self.rng) for stage in np.flatnonzero(counts)]
        return Tasks.concatenate(parts)[self.rng.permutation(n)]
