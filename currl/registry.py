"""Names for things, extendable by a call or by a package's entry points."""

import pkgutil
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from typing import Any, TypeVar

from currl.errors import CurrlError, unknown

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Maps names to objects, or to "module:attribute" paths that are imported on first use.

    An unknown name is a `CurrlError` that lists the known ones. Without a group, packages add nothing.
    """

    def __init__(self, kind: str, entry_point_group: str | None, built_in: Mapping[str, T | str]) -> None:
        self.kind = kind
        self._group = entry_point_group
        self._entries: dict[str, T | str] = dict(built_in)

    def register(self, name: str, entry: T | str) -> None:
        """A name can be taken again only by a new definition of the same thing: a file loaded twice."""
        if not isinstance(name, str) or not name:
            raise CurrlError(f"The {self.kind}'s name must be a string, not {name!r}.")
        if not _same_definition(self._entries.get(name, entry), entry):
            raise CurrlError(f"The {self.kind} name {name!r} is taken. Register yours under another name.")
        self._entries[name] = entry

    def names(self) -> list[str]:
        for entry_point in entry_points(group=self._group) if self._group else ():
            self._entries.setdefault(entry_point.name, f"{entry_point.module}:{entry_point.attr or ''}")
        return list(self._entries)

    def module_of(self, name: str) -> str:
        """The module that defines an entry, without importing it."""
        return _qualified(self._entries[name])[0]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __len__(self) -> int:
        return len(self.names())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self._entries or name in self.names())

    def __getitem__(self, name: str) -> T:
        if name not in self:
            raise unknown(self.kind, name, self._entries)
        entry = self._entries[name]
        if not isinstance(entry, str):
            return entry
        try:
            return pkgutil.resolve_name(entry)
        except (ImportError, AttributeError) as error:
            raise CurrlError(
                f"The {self.kind} {name!r} is registered as {entry!r}, which does not load: {error}. "
                "Install what it needs, or correct the path."
            ) from error


def _same_definition(first: object, second: object) -> bool:
    (first_module, first_name), (second_module, second_name) = _qualified(first), _qualified(second)
    # One file is "mine" when it is imported, "__main__" when it is run, and "..._mine" when it is loaded.
    shorter, longer = sorted([first_module, second_module], key=len)
    renamed = "__main__" in (shorter, longer) or longer.endswith(f"_{shorter}")
    same_module = shorter == longer or (renamed and not first_module.startswith("currl."))
    return first == second or (bool(first_name) and first_name == second_name and same_module)


def _qualified(entry: object) -> tuple[str, str]:
    if isinstance(entry, str):
        module, _, name = entry.partition(":")
        return module, name
    return getattr(entry, "__module__", ""), getattr(entry, "__qualname__", "")
