"""The ways a task can reach an environment."""

import functools
import zlib
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from currl.errors import CurrlError, unknown
from currl.tasks import Choice, Int, TaskSpace
from currl.wrappers.derived import derived_formulas

Task = dict[str, Any]
EnvSource = str | Callable[..., gymnasium.Env] | None
ApplySpec = str | Callable[[gymnasium.Env, Task], Any]
ResetResult = tuple[Any, dict[str, Any]]

CACHED_ENVIRONMENTS = 32


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """An environment's wrappers from the outside in, and last the simulator."""
    yield env
    while isinstance(env, gymnasium.Wrapper):
        env = env.env
        yield env


def build_env(source: EnvSource, /, **kwargs: Any) -> gymnasium.Env:
    """Make an environment from an id or a factory. With an id or None, an `env_id` keyword replaces it."""
    if isinstance(source, gymnasium.Env):
        raise CurrlError("Pass an id or a function that makes the environment, since copies are needed.")
    if not callable(source):
        source = kwargs.pop("env_id", None) or kwargs.pop("id", source)
        if not isinstance(source, str):
            raise CurrlError(
                f"The environment must be an id or a factory, not {source!r}. To choose among ids, name a "
                "dimension env_id and pass apply='kwargs'."
            )
    try:
        return source(**kwargs) if callable(source) else gymnasium.make(source, **kwargs)
    except gymnasium.error.UnregisteredEnv:
        raise unknown("environment id", source, gymnasium.registry) from None
    except gymnasium.error.Error as error:
        raise CurrlError(f"Cannot make {source!r}: {error}") from None
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise CurrlError(
            f"Cannot make the environment with the keywords {list(kwargs)}: {error}. "
            "Check env_kwargs and, with apply='kwargs', the names of the task's dimensions."
        ) from None


def check_same_spaces(first: tuple[Task, Any, Any], task: Task, env: gymnasium.Env) -> None:
    """`first` is a task with the observation and action spaces that it gave."""
    first_task, *expected = first
    for kind, old, new in zip(
        ("observation", "action"), expected, (env.observation_space, env.action_space), strict=True
    ):
        if old != new:
            raise CurrlError(
                f"Tasks {first_task} and {task} have different {kind} spaces: {old} and {new}. One learner "
                "needs one space: narrow the tasks, or wrap the environment to pad or crop."
            )


class Applier(ABC):
    """Owns an environment, `env`, and starts its episodes on given tasks."""

    def __init__(self, build: Callable[..., gymnasium.Env], space: TaskSpace) -> None:
        self.env = build()

    @abstractmethod
    def reset(self, task: Task, key: bytes, seed: int | None, options: dict | None) -> ResetResult:
        """`key` is equal for equal tasks."""

    def close(self) -> None:
        self.env.close()


class ByOptions(Applier):
    def reset(self, task: Task, key: bytes, seed: int | None, options: dict | None) -> ResetResult:
        return self.env.reset(seed=seed, options={**(options or {}), "task": task})


class BySeed(Applier):
    def __init__(self, build: Callable[..., gymnasium.Env], space: TaskSpace) -> None:
        (self.name, dimension), *others = space.dimensions.items()
        seeds = dimension.values if isinstance(dimension, Choice) else [getattr(dimension, "low", None)]
        whole = all(isinstance(seed, int | np.integer) and seed >= 0 for seed in seeds)
        if others or not isinstance(dimension, Int | Choice) or not whole:
            raise CurrlError(
                f"apply='seed' needs one dimension of whole numbers from 0 up, such as "
                f"TaskSpace(seed=Index(1000)), not {space}."
            )
        super().__init__(build, space)

    def reset(self, task: Task, key: bytes, seed: int | None, options: dict | None) -> ResetResult:
        return self.env.reset(seed=int(task[self.name]), options=options)


class ByFunction(Applier):
    def __init__(self, function: Callable, build: Callable[..., gymnasium.Env], space: TaskSpace) -> None:
        super().__init__(build, space)
        self.function = function

    def reset(self, task: Task, key: bytes, seed: int | None, options: dict | None) -> ResetResult:
        self.function(self.env, task)
        return self.env.reset(seed=seed, options=options)


class ByAttributes(Applier):
    """Sets each name on every layer that has it, so that no wrapper's copy hides the simulator's."""

    def __init__(self, build: Callable[..., gymnasium.Env], space: TaskSpace) -> None:
        super().__init__(build, space)
        stack = list(layers(self.env))
        self.places = [(layer, name) for name in space.dimensions for layer in stack if hasattr(layer, name)]
        for name in space.dimensions:
            if not any(hasattr(layer, name) for layer in stack):
                known = [each for layer in stack for each in vars(layer) if not each.startswith("_")]
                raise unknown(f"attribute of {type(self.env.unwrapped).__name__}", name, known)
        self.formulas = []
        for layer in stack:
            # A property's setter is the environment's own way to keep its values consistent.
            plain = [
                name
                for owner, name in self.places
                if owner is layer and not isinstance(getattr(type(layer), name, None), property)
            ]
            if plain:
                self.formulas += [(layer, formula) for formula in derived_formulas(layer, frozenset(plain))]

    def reset(self, task: Task, key: bytes, seed: int | None, options: dict | None) -> ResetResult:
        for layer, name in self.places:
            setattr(layer, name, task[name])
        for layer, formula in self.formulas:
            setattr(layer, formula.attribute, formula.evaluate(layer))
        return self.env.reset(seed=seed, options=options)


class ByKwargs(Applier):
    """Builds an environment for each task, and keeps the most recently used ones."""

    def __init__(self, build: Callable[..., gymnasium.Env], space: TaskSpace) -> None:
        self.build = build
        first = space.sample(1, 0)
        self.env = build(**first[0])
        self.first = (first[0], self.env.observation_space, self.env.action_space)
        self.cache = OrderedDict({first.codes.tobytes(): self.env})
        self.seed: int | None = None
        self.seeded: set[bytes] = set()
        self.generator = np.random.default_rng()

    def reset(self, task: Task, key: bytes, seed: int | None, options: dict | None) -> ResetResult:
        if key not in self.cache:
            env = self.build(**task)
            check_same_spaces(self.first, task, env)
            self.cache[key] = env
            if len(self.cache) > CACHED_ENVIRONMENTS:
                evicted, oldest = self.cache.popitem(last=False)
                self.seeded.discard(evicted)
                oldest.close()
        self.cache.move_to_end(key)
        self.env = self.cache[key]
        if seed is not None:
            self.seed, self.generator = seed, np.random.default_rng(seed)
            self.seeded.clear()
        if key not in self.seeded:
            # All share one generator, so episodes do not depend on what the cache holds. The seeded
            # reset is for environments that keep a generator of their own.
            if self.seed is not None:
                self.env.reset(seed=zlib.crc32(key + repr(self.generator.bit_generator.state).encode()))
            self.env.unwrapped.np_random = self.generator
            self.seeded.add(key)
        return self.env.reset(options=options)

    def close(self) -> None:
        for env in self.cache.values():
            env.close()


_MODES = {"options": ByOptions, "attributes": ByAttributes, "kwargs": ByKwargs, "seed": BySeed}


def applier_class(apply: ApplySpec) -> Callable[[Callable[..., gymnasium.Env], TaskSpace], Applier]:
    if callable(apply):
        return functools.partial(ByFunction, apply)
    if apply not in _MODES:
        raise unknown("apply mode", apply, _MODES)
    return _MODES[apply]
