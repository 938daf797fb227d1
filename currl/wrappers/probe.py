"""Checks on an environment that run when it is wrapped, so that a mistake costs no training time."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from currl.errors import CurrlError
from currl.tasks import Choice, Float, Int, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.wrappers.apply import ByAttributes, ByOptions, Task, check_same_spaces
from currl.wrappers.learner_signals import LEARNER_SIGNALS
from currl.wrappers.receiver import EPISODE_KEY, TaskReceiver
from currl.wrappers.scoring import ScoreSpec, read_info

MAX_PROBED_CHOICES = 64
MAX_PROBE_STEPS = 1000


def probe(receiver: TaskReceiver, teacher: Teacher, score: ScoreSpec) -> None:
    """Raise if tasks do not arrive, or differ in their spaces, or a named info key is missing."""
    tasks = extreme_tasks(receiver.space)
    if isinstance(receiver.applier, ByOptions):
        _check_task_is_read(receiver, tasks[0])
    check_spaces(receiver, tasks)
    supplied = {"length", "return", "trajectory", *LEARNER_SIGNALS}
    keys = {name: "signal that the teacher needs" for name in teacher.needs if name not in supplied}
    if isinstance(score, str) and score != "return":
        keys[score] = "score"
    if keys:
        *_, last = random_steps(receiver, tasks.table[0], seed=0)
        if EPISODE_KEY in last[-1]:
            for key, purpose in keys.items():
                read_info(last[-1][EPISODE_KEY].info, key, purpose)
    if len(tasks) > 1 and not tasks_differ(receiver, tasks, seeds=2):
        warnings.warn(
            f"With one seed and the same random actions, all of {len(tasks)} very different tasks played out "
            "alike, so the environment may ignore its task. `currl check` looks more closely.",
            stacklevel=4,
        )


def extreme_tasks(space: TaskSpace) -> Tasks:
    """Distinct tasks that between them take the ends of every range and the values of every `Choice`."""
    sizes = [each.size for each in space.dimensions.values() if isinstance(each, Choice)]
    tasks = space.sample(min(max([3, *sizes]), MAX_PROBED_CHOICES), 0)
    for name, dimension in space.dimensions.items():
        column = tasks.codes[:, space.columns[name].start]
        if isinstance(dimension, Int | Float):
            column[:2] = dimension.low, dimension.high
        elif isinstance(dimension, Choice):
            column[:] = np.linspace(0, dimension.size, len(tasks), endpoint=False).astype(int)
    return tasks[np.sort(np.unique(tasks.codes, axis=0, return_index=True)[1])]


def check_spaces(receiver: TaskReceiver, tasks: Tasks) -> None:
    first = None
    for row, task in zip(tasks.table, tasks, strict=True):
        receiver.receive(row)
        observation, _ = receiver.reset(seed=0)
        if isinstance(receiver.applier, ByAttributes):
            _check_attributes_last(receiver.applier, task)
        first = first or (task, receiver.env.observation_space, receiver.env.action_space)
        check_same_spaces(first, task, receiver.env)
        if first[1].shape is not None and np.shape(observation) != first[1].shape:
            raise CurrlError(
                f"Task {task} gives observations of shape {np.shape(observation)}, but the observation space, "
                f"as for task {first[0]}, is {first[1]}. Pad or crop observations to one shape."
            )


def random_steps(
    receiver: TaskReceiver, row: np.ndarray, seed: int, limit: int = MAX_PROBE_STEPS
) -> Iterator:
    """What a reset and then each random action return, until the episode ends or `limit` steps pass."""
    receiver.receive(row)
    yield receiver.reset(seed=seed)
    actions = copy.deepcopy(receiver.action_space)
    actions.seed(seed)
    for _ in range(limit):
        result = receiver.step(actions.sample())
        yield result
        if result[2] or result[3]:
            return


def tasks_differ(receiver: TaskReceiver, tasks: Tasks, seeds: int) -> bool:
    """Whether any task changes an observation, a reward or an ending, under equal seeds and actions."""
    for seed in range(seeds):
        reference = [copy.deepcopy(result[:-1]) for result in random_steps(receiver, tasks.table[0], seed)]
        for row in tasks.table[1:]:
            for expected, result in zip(reference, random_steps(receiver, row, seed), strict=False):
                if not data_equivalence(expected, result[:-1], exact=True):
                    return True
    return False


class _WatchedTask(dict):
    """A task that notices being read."""

    was_read = False

    def __getitem__(self, name: str) -> Any:
        self.was_read = True
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:  # defining it sends `**task` and `dict(task)` through __getitem__
        return super().__iter__()

    def __getattribute__(self, name: str) -> Any:
        if name in ("get", "pop", "items", "values", "copy", "setdefault"):
            self.was_read = True
        return super().__getattribute__(name)


def _check_task_is_read(receiver: TaskReceiver, task: Task) -> None:
    watched = _WatchedTask(task)
    receiver.applier.reset(watched, b"", 0, None)
    actions = copy.deepcopy(receiver.action_space)
    for _ in range(MAX_PROBE_STEPS):  # it may keep the task and read it while stepping
        if watched.was_read or any(receiver.env.step(actions.sample())[2:4]):
            break
    if not watched.was_read:
        raise CurrlError(
            f"{type(receiver.unwrapped).__name__} does not read options['task'] in reset(), so it would ignore "
            "every task. Read it there, or pass apply='attributes' to set attributes, apply='kwargs' for "
            "constructor arguments, apply='seed' for seeds, or apply=function(env, task)."
        )


def _check_attributes_last(applier: ByAttributes, task: Task) -> None:
    for layer, name in applier.places:
        now = getattr(layer, name)
        numbers = isinstance(now, float | np.floating) and isinstance(task[name], int | float)
        if not (np.isclose(now, task[name]) if numbers else np.array_equal(now, task[name])):
            raise CurrlError(
                f"reset() overwrites the attribute {name!r} ({task[name]!r} became {now!r}), so the task would "
                "be lost. Use apply='kwargs', or a wrapper that sets it after the reset."
            )
