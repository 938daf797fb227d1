"""Names for things, extendable by a call or by a package's entry points."""

import pkgutil
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from currl.errors import CurrlError, unknown

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps names to objects, or to "module:attribute" paths that are imported on first use."""

    def __init__(self, kind: str, entry_point_group: str, built_in: dict[str, str]) -> None:
        self.kind = kind
        self._group = entry_point_group
        self._entries: dict[str, T | str] = dict(built_in)

    def register(self, name: str, entry: T | str) -> None:
        if self._entries.setdefault(name, entry) != entry:
            raise CurrlError(f"The {self.kind} name {name!r} is taken. Register yours under another name.")

    def names(self) -> list[str]:
        for entry_point in entry_points(group=self._group):
            self._entries.setdefault(entry_point.name, entry_point.value)
        return list(self._entries)

    def __contains__(self, name: str) -> bool:
        return name in self._entries or name in self.names()

    def __getitem__(self, name: str) -> T:
        if name not in self:
            raise unknown(self.kind, name, self._entries)
        entry = self._entries[name]
        return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
