"""The one error type for bad input, and helpers that word it."""

import difflib
import inspect
import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any


class CurrlError(ValueError):
    """Bad input. The message names the cause and the fix; the command line prints it without a traceback."""


def unknown(kind: str, name: object, known: Iterable[object]) -> CurrlError:
    """The error for a name that is not among `known`, with the nearest spelling."""
    names = sorted({str(each) for each in known})
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return CurrlError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed or 'nothing'}.")


def check_options(owner: str, function: Callable[..., Any], options: Iterable[str]) -> None:
    """Refuse keyword options that `function` does not take."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in options:
        if name not in parameters:
            raise unknown(f"{owner} option", name, parameters)


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a float if it is a finite number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise CurrlError(f"{name} must be a finite number, not {value!r}.")
    if not low <= float(value) <= high:
        raise CurrlError(f"{name} must be {_bounds(low, high)}, not {value!r}.")
    return float(value)


def check_integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    """Return `value` as an int if it is a whole number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise CurrlError(f"{name} must be a whole number, not {value!r}.")
    if not low <= int(value) <= high:
        raise CurrlError(f"{name} must be {_bounds(low, high)}, not {value!r}.")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """Return `value` as a bool if it is one. The text "false" would otherwise count as true."""
    if value not in (True, False):
        raise CurrlError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def whole(value: Any) -> Any:
    """A real number such as 1e6 as an int; anything else as it is."""
    real = isinstance(value, Real) and not isinstance(value, Integral)
    return int(value) if real and float(value).is_integer() else value


def _bounds(low: float, high: float) -> str:
    return f"at least {low:,}" if high == math.inf else f"between {low:,} and {high:,}"
