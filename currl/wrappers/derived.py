"""Keeps what an environment's constructor derived from an attribute in step with that attribute.

CartPole computes `polemass_length` from `length` once, so setting `length` alone gives wrong physics.
The constructor's source shows such dependencies. A plain formula is evaluated again after every change;
any other dependency is an error.
"""

import ast
import functools
import inspect
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from currl.errors import CurrlError


@dataclass(frozen=True)
class Formula:
    attribute: str
    code: CodeType
    module_globals: dict[str, Any]
    stored_arguments: dict[str, str]  # constructor argument -> the attribute that holds it

    def evaluate(self, owner: object) -> Any:
        arguments = {name: getattr(owner, attribute) for name, attribute in self.stored_arguments.items()}
        return eval(self.code, {**self.module_globals, **arguments, "self": owner})


@dataclass(frozen=True)
class _Assignment:
    targets: set[str]  # "self.name" for attributes, "name" for locals
    replaced: set[str]  # the attributes among them that get a whole new value
    inputs: set[str]
    value: ast.expr
    is_plain: bool  # `self.name = formula`, outside any branch or loop


def derived_formulas(owner: object, changed: frozenset[str]) -> list[Formula]:
    """The formulas to evaluate, in order, after setting the `changed` attributes of `owner`."""
    cls: type = type(owner)
    formulas = _formulas(cls, changed)
    for formula in formulas:
        try:
            holds = np.array_equal(formula.evaluate(owner), getattr(owner, formula.attribute))
        except (NameError, AttributeError):  # the formula uses a local of the constructor
            holds = False
        if not holds:
            raise _stale(cls, changed, formula.attribute)
    return formulas


@functools.lru_cache(maxsize=64)
def _formulas(cls: type, changed: frozenset[str]) -> list[Formula]:
    roots = {f"self.{name}" for name in changed}
    stale, formulas = set(roots), []
    rebuilt_by_reset = {
        name
        for _, assignments in _methods(cls, "reset", set())
        for each in assignments
        for name in each.replaced
    }
    for function, assignments in _methods(cls, "__init__", set()):
        parameters = set(inspect.signature(function).parameters) - {"self"}
        stored = {name: name for name in changed & parameters}  # even if a base class stores it
        stale = {name for name in stale if name.startswith("self.")} | set(stored)
        for assignment in assignments:
            is_root = bool(assignment.targets & roots)
            argument = _name(assignment.value)
            if assignment.is_plain and argument in parameters and (is_root or argument not in stored):
                stored[argument] = min(assignment.targets).removeprefix("self.")
            if is_root:  # an argument or local that stands for a changed attribute
                stale |= {name for name in assignment.targets if not name.startswith("self.")}
                stale |= assignment.inputs & parameters
        for assignment in assignments:
            if not (causes := assignment.inputs & stale):
                continue
            stale |= assignment.targets
            for target in sorted(assignment.targets - roots - rebuilt_by_reset):
                if not target.startswith("self."):
                    continue
                attribute = target.removeprefix("self.")
                too_early = causes & rebuilt_by_reset - roots  # formulas are evaluated before the reset
                if too_early or not assignment.is_plain or attribute in ("observation_space", "action_space"):
                    raise _stale(cls, changed, attribute)
                code = compile(ast.Expression(assignment.value), f"<{cls.__name__}.{attribute}>", "eval")
                formulas.append(Formula(attribute, code, function.__globals__, stored))
    return formulas


def _methods(cls: type, name: str, seen: set[str]) -> Iterator[tuple[Any, list[_Assignment]]]:
    """Each version of a method, base classes first, and then the methods that it calls on `self`."""
    seen.add(name)
    for base in reversed(cls.__mro__):
        function = inspect.unwrap(vars(base).get(name, len))
        if not inspect.isfunction(function):
            continue
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        except (OSError, SyntaxError):
            if name == "__init__":
                warnings.warn(
                    f"The source of {base.__name__} cannot be read, so values that its constructor derives "
                    "from the task's attributes are not updated. If it has any, use apply='kwargs'.",
                    stacklevel=2,
                )
            continue
        yield function, list(_assignments(definition))
        for node in ast.walk(definition):
            called = _name(node.func) if isinstance(node, ast.Call) else ""
            if called.startswith("self.") and called[5:] not in seen:
                yield from _methods(cls, called[5:], seen)


def _assignments(definition: Any, conditions: frozenset[str] | None = None) -> Iterator[_Assignment]:
    """The assignments under a node, in order. Those in a branch or loop also depend on its header."""
    for node in ast.iter_child_nodes(definition):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value is not None:
            written: list[ast.expr] = node.targets if isinstance(node, ast.Assign) else [node.target]
            plain = conditions is None and not isinstance(node, ast.AugAssign) and len(written) == 1
            for target, value in _pairs(written, node.value):
                names = {name for each in target for name in _written(each)}
                whole = {
                    _name(part)
                    for each in ([] if isinstance(node, ast.AugAssign) else target)
                    for part in getattr(each, "elts", [each])
                    if _name(part).startswith("self.")
                }
                inputs = _read(value) | (conditions or set())
                yield _Assignment(names, whole, inputs, value, plain and _name(target[0]) in whole)
        elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
            # `self.world.set_gravity(gravity)` changes `self.world`.
            owner = call.func.value if isinstance(call.func, ast.Attribute) else call
            changed = {name for name in _written(owner) if name.startswith("self.")}
            yield _Assignment(changed, set(), (_read(call) - changed) | (conditions or set()), call, False)
        elif isinstance(node, ast.stmt):
            header = getattr(node, "test", None) or getattr(node, "iter", None)
            yield from _assignments(node, frozenset(_read(header) if header else ()) | (conditions or set()))


def _pairs(targets: list[ast.expr], value: ast.expr) -> list[tuple[list[ast.expr], ast.expr]]:
    """`a, b = x, y` is two assignments."""
    match targets, value:
        case [ast.Tuple(elts=names)], ast.Tuple(elts=values) if len(names) == len(values):
            return [([name], each) for name, each in zip(names, values, strict=True)]
    return [(targets, value)]


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute) and _name(node.value) == "self":
        return f"self.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _read(expression: ast.AST) -> set[str]:
    return {_name(node) for node in ast.walk(expression)} - {"", "self"}


def _written(target: ast.expr) -> Iterator[str]:
    if isinstance(target, ast.Tuple | ast.List):
        for element in target.elts:
            yield from _written(element)
    elif name := _name(target):
        yield name
    elif isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
        yield from _written(target.value)


def _stale(cls: type, changed: frozenset[str], attribute: str) -> CurrlError:
    return CurrlError(
        f"{cls.__name__}'s constructor derives {attribute!r} from {' or '.join(map(repr, sorted(changed)))}, "
        "so setting the attribute alone would leave it stale. Use apply='kwargs' to build an environment "
        "for each task, or apply=function(env, task) to set everything that belongs together."
    )
