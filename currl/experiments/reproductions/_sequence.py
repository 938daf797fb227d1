"""Catch's variants one after another, for the entries on progressive networks and distillation."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from currl.experiments.training import training_on

SEEDS = 5
LESSON_STEPS, EPISODES = 150_000, 1024
QUICK_LEARNER = {"n_envs": 16, "n_steps": 6, "n_epochs": 1, "batch_size": 96, "shared_layers": [8, 8]}
_QUICK_LESSON_STEPS, _QUICK_EPISODES = 96, 16


@contextlib.contextmanager
def trained_in_turn(
    teacher: str,
    variants: Sequence[str],
    seed: int,
    quick: bool,
    watch: Callable[[Any], None] = lambda training: None,
    **options: Any,
) -> Iterator[Any]:
    """A finished run with the same steps on each variant. `watch(training)` is called between rollouts."""
    steps = _QUICK_LESSON_STEPS if quick else LESSON_STEPS
    rules = {
        "lessons": [{"variant": name} for name in variants],
        "promote_steps": steps,
        "promote_score": None,
        "patience_episodes": None,
    }
    with training_on(
        "catch",
        seed=seed,
        teacher=teacher,
        teacher_options={teacher: rules | options},
        learner_options=QUICK_LEARNER if quick else {},
    ) as training:
        while training.teacher.stage < len(variants) - 1:
            training.run(training.steps + 1, lambda: watch(training))
        training.run(training.steps + steps, lambda: watch(training))
        yield training


def scores_on(training: Any, variants: Sequence[str], quick: bool, episodes: int = EPISODES) -> np.ndarray:
    """The share of balls caught in each variant."""
    tasks = training.teacher.space.tasks([{"variant": name} for name in variants])
    rows = np.arange(len(tasks)).repeat(_QUICK_EPISODES if quick else episodes)
    return training.evaluate(tasks[rows], 0)[0].reshape(len(tasks), -1).mean(axis=1)
