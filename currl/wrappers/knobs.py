"""What an environment offers to be varied, for advice on plugging it in."""

import inspect
from numbers import Real
from typing import Any

import gymnasium


def constructor_arguments(simulator: gymnasium.Env) -> dict[str, Any]:
    """The constructor's named arguments, each with the value that its id gives it, or else its default."""
    given = simulator.spec.kwargs if simulator.spec else {}
    return {
        name: given.get(name, parameter.default)
        for name, parameter in inspect.signature(type(simulator)).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def numbers(values: dict[str, Any]) -> dict[str, Any]:
    """The public ones that are numbers, and not flags."""
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, Real) and not isinstance(value, bool) and not name.startswith("_")
    }


def switches_off(simulator: gymnasium.Env) -> list[str]:
    """Constructor arguments that are false, such as one without which another is ignored."""
    arguments = constructor_arguments(simulator)
    return [name for name, value in arguments.items() if getattr(simulator, name, value) is False]
