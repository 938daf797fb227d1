"""Checks on an environment that run when it is wrapped, so that a mistake costs no training time."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Env, Space, spaces
from gymnasium.utils.env_checker import data_equivalence

from currl.errors import CurrlError
from currl.tasks import Choice, Float, Int, Tasks, TaskSpace
from currl.teacher import Teacher
from currl.wrappers.apply import ByAttributes, ByOptions, check_same_spaces
from currl.wrappers.knobs import constructor_arguments
from currl.wrappers.learner_signals import LEARNER_SIGNALS
from currl.wrappers.receiver import EPISODE_KEY, TaskReceiver
from currl.wrappers.scoring import ScoreSpec, read_info

MAX_PROBED_CHOICES = 64
MAX_PROBE_STEPS = 1000
MAX_COMPARED_STEPS, MAX_COMPARED_EPISODES = 3000, 300  # for each task
FIRST_GLANCE_STEPS = 4  # most tasks show at once, which spares a slow simulator whole episodes


def probe(receiver: TaskReceiver, teacher: Teacher, score: ScoreSpec) -> None:
    """Raise if tasks do not arrive, or differ in their spaces, or a named info key is missing."""
    tasks = extreme_tasks(receiver.space)
    unread = check_tasks_arrive(receiver, tasks)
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
    if unread:
        _warn(f"The environment did not read {unread} from options['task'], so it may ignore that part.")
    elif len(tasks) > 1 and not tasks_differ(receiver, tasks):
        _warn(
            f"With equal seeds and random actions, {len(tasks)} very different tasks played out alike, "
            "so the environment may ignore its task."
        )


def _warn(message: str) -> None:
    warnings.warn(f"{message} currl.check_env and `currl check` look more closely.", stacklevel=2)


def extreme_tasks(space: TaskSpace) -> Tasks:
    """Distinct tasks that between them take the ends of every range and the values of every `Choice`."""
    sizes = [each.size for each in space.dimensions.values() if isinstance(each, Choice)]
    tasks = space.sample(min(max([3, *sizes]), MAX_PROBED_CHOICES), 0)
    for name, dimension in space.dimensions.items():
        column = tasks.codes[:, space.columns[name].start]
        if isinstance(dimension, Int | Float):
            column[:2] = dimension.low, dimension.high
        elif isinstance(dimension, Choice):
            column[:] = np.linspace(0, dimension.size - 1, len(tasks)).round()
            column[[1, -1]] = column[[-1, 1]]  # the last value joins the other dimensions' high ends
    return distinct(tasks)


def distinct(tasks: Tasks) -> Tasks:
    return tasks[np.sort(np.unique(tasks.codes, axis=0, return_index=True)[1])]


def check_tasks_arrive(receiver: TaskReceiver, tasks: Tasks) -> list[str]:
    """Raise if the environment loses or never reads its task. Returns the dimensions it did not read."""
    if isinstance(receiver.applier, ByAttributes):
        _check_attributes_last(receiver, receiver.applier, tasks)
    if not isinstance(receiver.applier, ByOptions):
        return []
    unread = _unread_dimensions(receiver, tasks)
    if len(unread) == len(receiver.space.dimensions):
        raise CurrlError(
            f"{type(receiver.unwrapped).__name__} does not read {unread} from options['task'] in reset(), so "
            f"it would ignore every task. {_other_modes(receiver.unwrapped, unread)}"
        )
    return unread


def _other_modes(simulator: Env, names: list[str]) -> str:
    are_attributes = all(hasattr(simulator, name) for name in names)
    if constructor_arguments(simulator).keys() >= set(names):
        cheaper = " If reset() and step() read them, apply='attributes' is cheaper." * are_attributes
        return f"Its constructor takes them, so pass apply='kwargs'.{cheaper}"
    if are_attributes:
        return "It has attributes of those names, so pass apply='attributes'."
    return (
        "Read them there, or pass apply='attributes' to set attributes, apply='kwargs' for constructor "
        "arguments, apply='seed' for seeds, or apply=function(env, task)."
    )


def check_spaces(receiver: TaskReceiver, tasks: Tasks) -> None:
    first = None
    for row, task in zip(tasks.table, tasks, strict=True):
        receiver.receive(row)
        observation, _ = receiver.reset(seed=0)
        first = first or (task, receiver.env.observation_space, receiver.env.action_space)
        check_same_spaces(first, task, receiver.env)
        if not _has_shape_of(first[1], observation):
            raise CurrlError(
                f"Task {task} gives observations of another shape than the observation space, which for "
                f"task {first[0]} is {first[1]}. Pad or crop observations to one shape."
            )
    assert first is not None
    if first[1:] != receiver.spaces_as_built:
        raise CurrlError(
            f"The environment is built with the spaces {receiver.spaces_as_built}, but task {first[0]} "
            f"changes them to {first[1:]}. Learners see the first: pass env_kwargs that make them agree."
        )


def _has_shape_of(space: Space, observation: Any) -> bool:
    if isinstance(space, spaces.Dict):
        return all(_has_shape_of(part, observation[key]) for key, part in space.items())
    return not space.shape or np.shape(observation) == space.shape


def random_steps(
    receiver: TaskReceiver,
    row: np.ndarray,
    seed: int,
    limit: int = MAX_PROBE_STEPS,
    action_seed: int | None = None,
) -> Iterator:
    """What a reset and then each random action return, until the episode ends or `limit` steps pass."""
    receiver.receive(row)
    yield receiver.reset(seed=seed)
    actions = _seeded_actions(receiver, seed if action_seed is None else action_seed)
    for _ in range(limit):
        result = receiver.step(actions.sample())
        yield result
        if result[2] or result[3]:
            return


def _seeded_actions(receiver: TaskReceiver, seed: int) -> Space:
    actions = copy.deepcopy(receiver.action_space)
    actions.seed(seed + 2**40)  # with the environment's own seed, they would guess its random draws
    return actions


def visible(result: tuple) -> tuple:
    """What a learner or the default score sees of a reset or a step. Infos often just echo the task."""
    return *result[:-1], bool(np.any(result[-1].get("is_success")))


def tasks_differ(receiver: TaskReceiver, tasks: Tasks) -> bool:
    """Whether any task changes an observation, a reward or an ending, under equal seeds and actions."""
    steps = 0
    for seed in range(MAX_COMPARED_EPISODES):
        limit, rows = (MAX_PROBE_STEPS, tasks.table[:8]) if seed else (FIRST_GLANCE_STEPS, tasks.table)
        reference = [copy.deepcopy(visible(each)) for each in random_steps(receiver, rows[0], seed, limit)]
        if any(departs_from(reference, random_steps(receiver, row, seed, limit)) for row in rows[1:]):
            return True
        if (steps := steps + len(reference)) > MAX_COMPARED_STEPS:
            break
    return False


def departs_from(reference: list[tuple], results: Iterator[tuple]) -> bool:
    """Takes no more of `results` than it must. One that ends elsewhere differs in that step's flags."""
    pairs = zip(reference, map(visible, results), strict=False)
    return not all(data_equivalence(expected, seen, exact=True) for expected, seen in pairs)


class _WatchedTask(dict):
    """A task that strikes each name that is read off `unread`."""

    unread: set[str]

    def __getitem__(self, name: str) -> Any:
        self.unread.discard(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        return super().get(name, default)

    def __iter__(self) -> Iterator[str]:  # defining it sends `**task` and `dict(task)` through __getitem__
        return super().__iter__()

    def __getattribute__(self, name: str) -> Any:
        if name in ("pop", "popitem", "items", "values", "copy", "setdefault"):
            self.unread.clear()
        return super().__getattribute__(name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (dict(self),)  # copies and pickles are plain, and count as read


def _unread_dimensions(receiver: TaskReceiver, tasks: Tasks) -> list[str]:
    unread = set(receiver.space.dimensions)
    for number, task in enumerate(tasks):
        watched = _WatchedTask(task)
        watched.unread = unread
        receiver.applier.reset(watched, b"", 0, None)
        actions = _seeded_actions(receiver, 0)
        for _ in range(MAX_PROBE_STEPS if number < 2 else 0):  # it may keep the task and read it later
            if not unread or any(receiver.env.step(actions.sample())[2:4]):
                break
        if not unread:
            break
    return [name for name in receiver.space.dimensions if name in unread]


def _check_attributes_last(receiver: TaskReceiver, applier: ByAttributes, tasks: Tasks) -> None:
    for row, task in zip(tasks.table, tasks, strict=True):
        receiver.receive(row)
        receiver.reset(seed=0)
        for layer, name in applier.places:
            now, given = getattr(layer, name), task[name]
            if now is not given and not _about_equal(now, given):
                raise CurrlError(
                    f"reset() overwrites the attribute {name!r} ({given!r} became {now!r}), so the task "
                    "would be lost. Use apply='kwargs', or a wrapper that sets it after the reset."
                )


def _about_equal(now: Any, given: Any) -> bool:
    """A property may keep a value in another form, such as a float32 array."""
    if np.asarray(now).dtype.kind == "f" and np.shape(now) == np.shape(given):
        return np.allclose(now, given)
    return np.array_equal(now, given)
