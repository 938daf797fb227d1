"""The ways a task can reach an environment."""

import functools
import inspect
import re
import zlib
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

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


def build_env(source: EnvSource | EnvSpec, /, **kwargs: Any) -> gymnasium.Env:
    """Make an environment from an id, its specification or a factory."""
    if isinstance(source, gymnasium.Env):
        raise CurrlError(
            "Pass an id, a class or a function that makes the environment, since copies are needed: "
            "'CartPole-v1' in place of gymnasium.make('CartPole-v1'), or MyEnv in place of MyEnv()."
        )
    if not (callable(source) or isinstance(source, str | EnvSpec)):
        raise CurrlError(
            f"The environment must be an id or a factory, not {source!r}. To choose among ids, give the "
            "space a Choice of them and pass apply='kwargs'."
        )
    try:
        env = source(**kwargs) if callable(source) else gymnasium.make(source, **kwargs)
    except gymnasium.error.UnregisteredEnv as error:
        if isinstance(source, str):
            raise unknown("environment id", source, gymnasium.registry) from None
        raise CurrlError(f"Cannot make the environment: {error}") from None
    except gymnasium.error.Error as error:
        raise CurrlError(f"Cannot make the environment: {error}") from None
    except TypeError as error:
        if "argument" not in str(error):
            raise
        cause = str(error).partition(" was raised from")[0]  # Gymnasium adds all the arguments again
        raise CurrlError(
            f"Cannot make the environment with the keywords {list(kwargs)}: {cause}."
            f"{_keywords_taken(source)} Check env_kwargs and, with apply='kwargs', the names of the task's "
            "dimensions. For a Choice of ids, pass env=None."
        ) from error
    if not isinstance(env, gymnasium.Env):
        raise CurrlError(f"The factory returned {env!r}. It must return a gymnasium.Env.")
    return env


def _keywords_taken(source: Any) -> str:
    creator = getattr(_specified(source), "entry_point", source)
    if isinstance(creator, str):
        if not isinstance(_specified(source), EnvSpec):  # an id that Gymnasium completed itself
            return ""
        creator = load_env_creator(creator)
    return f" It takes ({', '.join(inspect.signature(creator).parameters)})."


def env_builder(source: EnvSource, space: TaskSpace, apply: ApplySpec, **kwargs: Any) -> Callable:
    """A function from a task's constructor arguments, if any, to an environment.

    It holds specifications in place of ids, since a worker process may lack the registrations.
    """
    name = _id_dimension(source, space) if apply == "kwargs" else None
    if name is None:
        return functools.partial(build_env, _specified(source), **kwargs)
    sources = {env_id: _specified(env_id) for env_id in space[name].values}  # type: ignore[attr-defined]
    return functools.partial(_build_chosen, name, sources, **kwargs)


def _specified(source: Any) -> Any:
    return gymnasium.registry.get(source, source) if isinstance(source, str) else source


def _build_chosen(name: str, sources: dict[str, Any], /, **kwargs: Any) -> gymnasium.Env:
    return build_env(sources[kwargs.pop(name)], **kwargs)


def _id_dimension(source: EnvSource, space: TaskSpace) -> str | None:
    """The dimension whose values replace `source`, if there is one."""
    if callable(source) and source is not gymnasium.make:
        return None
    texts = {
        name: each.values
        for name, each in space.dimensions.items()
        if isinstance(each, Choice) and all(isinstance(value, str) for value in each.values)
    }
    if "env_id" in texts:
        return "env_id"
    if isinstance(source, str):  # other ids may be arguments for its constructor
        names = [name for name, values in texts.items() if source in values or name == "id"]
    else:
        names = [
            name
            for name, values in texts.items()
            if any(value in gymnasium.registry or re.search(r"-v\d+$", value) for value in values)
        ]
    if len(names) > 1:
        raise CurrlError(f"Each of {names} could choose the environment. Name the one that does env_id.")
    return names[0] if names else None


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
            plain = []
            for name in (name for owner, name in self.places if owner is layer):
                # A property's setter is the environment's own way to keep its values consistent.
                if not isinstance(declared := getattr(type(layer), name, None), property):
                    plain.append(name)
                elif declared.fset is None:
                    raise CurrlError(
                        f"{type(layer).__name__}.{name} is read-only. Use apply='kwargs' or "
                        "apply=function(env, task)."
                    )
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
    if not isinstance(apply, str) or apply not in _MODES:
        raise unknown("apply mode", apply, _MODES)
    return _MODES[apply]
