"""`check_env`: what would waste a run, found with a random policy in seconds."""

import copy
import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import TimeLimit

from currl.errors import CurrlError, check_integer, check_number
from currl.tasks import Tasks, TaskSpace
from currl.tasks.states import Goal, Start
from currl.wrappers.apply import ApplySpec, EnvSource, build_env, layers
from currl.wrappers.check_ranges import Survey, contrasting_values, corners
from currl.wrappers.knobs import switches_off
from currl.wrappers.probe import (
    check_spaces,
    check_tasks_arrive,
    departs_from,
    extreme_tasks,
    random_steps,
    visible,
)
from currl.wrappers.receiver import EPISODE_KEY, Episode, TaskReceiver
from currl.wrappers.recipe import EnvRecipe
from currl.wrappers.scoring import Scorer, ScoreSpec

Kind = Literal["setup", "no-effect", "spaces", "score", "seed", "range", "unfinished"]

LONGEST_EPISODE = 10_000
SEED_TRIALS, SEED_TRIAL_STEPS = 3, 200
MAX_COMPARISONS = 200  # for each dimension
EPISODES_A_PART = 30
PATIENCE = 5  # times the steps that go by before a score is called constant

_EFFECT_FIXES = {
    "options": "Use options['task'][{name!r}] in reset()",
    "attributes": "If only the constructor uses it, pass apply='kwargs'. Otherwise use self.{name} in step()",
    "kwargs": "Use the argument in the environment",
    "seed": "Call super().reset(seed=seed) and draw the level from self.np_random",
    "function": "Use it in the apply function, on env.unwrapped, since a wrapper passes no attribute on",
}


@dataclass(frozen=True)
class Finding:
    """`message` says what was seen and names the fix. What is no fault is only worth knowing."""

    kind: Kind
    is_fault: bool
    message: str

    def __str__(self) -> str:
        return f"{'fault' if self.is_fault else 'note'} ({self.kind}): {self.message}"


def check_env(
    env: EnvSource,
    space: TaskSpace | None = None,
    apply: ApplySpec = "options",
    score: ScoreSpec = None,
    env_kwargs: dict[str, Any] | None = None,
    *,
    steps: int = 20_000,
    max_seconds: float = 60.0,
) -> list[Finding]:
    """Look for task parameters that change nothing, spaces that differ between tasks, a missing or constant
    score, an ignored seed, and ranges where a random policy always or never scores. Faults come first.

    The arguments are those of `make_vec_env`; `space` defaults to the environment's `task_space`. Each
    search gives up after about `steps` steps, and the whole check after about `max_seconds`.
    """
    check_integer("steps", steps, 1)
    deadline = time.monotonic() + check_number("max_seconds", max_seconds, 0)
    recipe = EnvRecipe(env, apply, score, env_kwargs or {})
    scorer = Scorer(score)
    if space is None:
        with build_env(env, **recipe.env_kwargs) as built:
            space = getattr(built.unwrapped, "task_space", None)
    if not isinstance(space, TaskSpace):
        raise CurrlError("check_env needs the currl.TaskSpace of the tasks to check. Pass it as `space`.")
    try:
        receiver = recipe.trial_copy(space)
    except CurrlError as error:
        return [Finding("setup", True, str(error))]
    with receiver:
        findings = _Check(receiver, apply, scorer, steps, deadline).run()
    return sorted(findings, key=lambda finding: not finding.is_fault)


class _OutOfTime(Exception):
    pass


@dataclass
class _Check:
    receiver: TaskReceiver
    apply: ApplySpec
    scorer: Scorer
    budget: int
    deadline: float
    steps: int = 0
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def run(self) -> list[Finding]:
        space, findings = self.receiver.space, []
        tasks = extreme_tasks(space)
        kind: Kind = "no-effect"
        try:
            check_tasks_arrive(self.receiver, tasks)
            kind = "spaces"
            check_spaces(self.receiver, tasks)
            kind = "setup"
            findings += self._seed(tasks)
            if not any(finding.is_fault for finding in findings):  # or all episodes differ anyway
                for name in space.dimensions:
                    findings += self._effect(name)
            findings += self._scores()
        except _OutOfTime:
            message = f"Time ran out after {self.steps:,} steps. Raise max_seconds for the remaining checks."
            findings.append(Finding("unfinished", False, message))
        except CurrlError as error:
            findings.append(Finding(kind, True, str(error)))
        except Exception as error:
            task = self.receiver.next_task
            where = "a task" if task is None else f"task {space.plain(task.tolist())}"
            message = f"The environment raised {error!r} on {where}. Fix it, or narrow the task space."
            findings.append(Finding("setup", True, message))
        return findings

    def _steps(self, row: np.ndarray, seed: int, limit: int, action_seed: int | None = None) -> Iterator:
        for result in random_steps(self.receiver, row, seed, limit, action_seed):
            self.steps += 1
            if time.monotonic() > self.deadline:
                raise _OutOfTime
            yield result

    def _record(self, row: np.ndarray, seed: int, limit: int, action_seed: int | None = None) -> list[tuple]:
        return [copy.deepcopy(visible(result)) for result in self._steps(row, seed, limit, action_seed)]

    def _seed(self, tasks: Tasks) -> list[Finding]:
        varies = self.apply == "seed"  # there the task is the seed, and `_effect` looks at it
        for trial, row in itertools.product(range(SEED_TRIALS), tasks.table[:3]):
            first, other, again = (
                self._record(row, trial + shift, SEED_TRIAL_STEPS, trial) for shift in (0, 9, 0)
            )
            if not data_equivalence(first, first):
                return []  # NaN equals nothing; `_scores` reports it
            if not data_equivalence(first, again):
                message = (
                    f"One seed and the same actions gave two different episodes of task "
                    f"{tasks.space.plain(row.tolist())}, so runs cannot be repeated, and the task's "
                    "parameters cannot be checked. Call super().reset(seed=seed), draw only from "
                    "self.np_random, and keep nothing from the last episode."
                )
                return [Finding("seed", True, message)]
            varies = varies or not data_equivalence(first, other, exact=True)
        if varies:
            return []
        message = (
            "Every seed gave the same episode. That is right for a deterministic environment. If this one "
            "should vary, call super().reset(seed=seed) and draw from self.np_random."
        )
        return [Finding("seed", False, message)]

    def _effect(self, name: str) -> list[Finding]:
        space = self.receiver.space
        values = contrasting_values(space[name], self.rng)
        if len(values) < 2:
            return []
        # A parameter may matter only where a random policy gets far, which is often in a corner.
        low, high = corners(space)
        bases, start, compared = itertools.cycle([low, None, low, high]), self.steps, 0
        while compared < MAX_COMPARISONS and (compared < 4 or self.steps - start < self.budget):
            base = next(bases)
            task = space.sample(1, self.rng) if base is None else base.sample(1, self.rng)
            variants = space.from_codes(task.codes.repeat(len(values), axis=0))
            variants.codes[:, space.columns[name]] = values
            if self._variants_differ(variants, compared):
                return []
            compared += 1
        fix = _EFFECT_FIXES[self.apply if isinstance(self.apply, str) else "function"]
        switches = [each for each in switches_off(self.receiver.unwrapped) if each not in space.dimensions]
        switch = f"If it needs one of {switches} switched on, do that in env_kwargs. " if switches else ""
        message = (
            f"{name!r} changed no observation, reward or ending in {compared} comparisons of its values "
            f"under equal seeds and random actions. {switch}{fix.format(name=name)}, or drop it from the "
            "space. A parameter that only a skilled policy meets looks the same; then widen its range."
        )
        return [Finding("seed" if self.apply == "seed" else "no-effect", True, message)]

    def _variants_differ(self, variants: Tasks, seed: int) -> bool:
        reference = self._record(variants.table[0], seed, LONGEST_EPISODE)
        others = (self._steps(row, seed, LONGEST_EPISODE) for row in variants.table[1:])
        return any(departs_from(reference, results) for results in others)

    def _scores(self) -> list[Finding]:
        survey = Survey(self.receiver.space)
        for seed in itertools.count():
            patience = PATIENCE if survey.is_constant else 1
            part = survey.next_part(EPISODES_A_PART * patience)
            if part is None or (survey.steps >= self.budget * patience and seed >= len(survey.parts)):
                break
            task, start = part.region.sample(1, self.rng), self.steps
            for result in self._steps(task.table[0], seed, LONGEST_EPISODE):
                episode = result[-1].get(EPISODE_KEY)
            try:
                score = None if episode is None else self._score(task[0], episode)
            except CurrlError as error:
                return [Finding("score", True, str(error))]
            survey.add(part, task, score, self.steps - start)
            if seed == 2 and not survey.scores:
                return [self._endless()]
        return self._judge(survey)

    def _score(self, task: dict[str, Any], episode: Episode) -> float:
        info = episode.last_info(task)
        try:
            score = np.asarray(self.scorer(info, episode.raw_return), np.float64).item()
        except CurrlError:
            raise
        except Exception as error:
            raise CurrlError(
                f"Scoring task {task} raised {error!r}. The last info holds {sorted(map(str, info))}: make "
                "score= one of its keys, or a function that returns one number."
            ) from error
        if not math.isfinite(score):
            raise CurrlError(
                f"The score of task {task} is {score}. Fix the reward or the score= that gives it."
            )
        return score

    def _endless(self) -> Finding:
        has_limit = any(isinstance(layer, TimeLimit) for layer in layers(self.receiver))
        message = (
            f"No episode ended within {LONGEST_EPISODE:,} random steps, and a teacher hears only of episodes "
            "that end. Set a time limit, such as env_kwargs={'max_episode_steps': 1000}."
        )
        return Finding("score", not has_limit, message)

    def _judge(self, survey: Survey) -> list[Finding]:
        if survey.is_constant:
            seen = f"All {len(survey.scores):,} random episodes, from all over, scored {survey.scores[0]:g}"
            if any(isinstance(each, Goal | Start) for each in survey.space.dimensions.values()):
                message = (
                    f"{seen}, so most teachers have nothing to go by. Use goal-gan for a Goal or reverse for "
                    "a Start: they begin from states that the agent reaches."
                )
                return [Finding("score", False, message)]
            message = (
                f"{seen}, so a teacher has nothing to go by. Widen the space until a random policy sometimes "
                "does better or worse, or pass a score= that tells episodes apart."
            )
            return [Finding("score", True, message)]
        findings = []
        if never := survey.ranges_scoring(min(survey.scores)):
            message = (
                f"A random policy never scored above {min(survey.scores):g} where {never}. That is expected "
                "at the hard end, which a curriculum is there to reach. If these tasks should be easy, check "
                "that they can be solved, or narrow the range."
            )
            findings.append(Finding("range", False, message))
        if always := survey.ranges_scoring(max(survey.scores)):
            message = (
                f"A random policy always scored the best seen, {max(survey.scores):g}, where {always}. Such "
                "tasks teach nothing: narrow the range."
            )
            findings.append(Finding("range", False, message))
        return findings
