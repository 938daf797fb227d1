"""docs/api.md has every public name, with the signature that the code has."""

import inspect
import pkgutil
import re

from small_runs import ROOT
from stable_baselines3 import PPO

import currl
import currl.agents
import currl.supervised

PAGE = ROOT / "docs" / "api.md"


class Text(str):
    __repr__ = str.__str__


def shown(default):
    """A default as one would type it. Classes and functions go by their names."""
    if default is inspect.Parameter.empty:
        return default
    return Text(default.__name__ if callable(default) else repr(default).replace("<factory>", "..."))


def call(name):
    """The name with its signature, without types."""
    thing = pkgutil.resolve_name(name)
    if thing is currl.CurrlError:
        return name
    if isinstance(thing, type) and issubclass(thing, PPO):
        return f"{name}(policy, env, ...)"  # the rest are SB3's, and change with its version
    parameters = [
        each.replace(annotation=each.empty, default=shown(each.default))
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def rows():
    found = re.findall(r"^\| `(currl\.[\w.]+)(\(.*\))?` \| \S.* \|$", PAGE.read_text("utf-8"), re.MULTILINE)
    return {name: name + signature for name, signature in found}


def test_signatures_are_the_codes():
    stale = [call(name) for name, written in rows().items() if written != call(name)]
    assert not stale, "In docs/api.md, write:\n" + "\n".join(stale)


def test_every_exported_name_and_all_that_the_manual_imports_is_listed():
    public = {
        f"{each.__name__}.{name}" for each in (currl, currl.agents, currl.supervised) for name in each.__all__
    }
    for page in (ROOT / "docs").rglob("*.md"):
        for module, names in re.findall(
            r"^from (currl\S*) import ([\w, ]+)$", page.read_text("utf-8"), re.MULTILINE
        ):
            public |= {f"{module}.{name}" for name in names.split(", ")}
    missing = sorted(map(call, public - rows().keys()))
    assert not missing, "Add to docs/api.md:\n" + "\n".join(missing)


def test_editors_see_every_lazy_name():
    source = inspect.getsource(currl)
    assert [
        name for name, module in currl._LAZY.items() if f"from {module} import {name} as" not in source
    ] == []
