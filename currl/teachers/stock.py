"""Tasks drawn in blocks, because drawing 256 costs little more than drawing one."""

from collections.abc import Callable

from currl.state import Stateful
from currl.tasks import Tasks, TaskSpace


class Stock(Stateful):
    """Tasks drawn ahead from a distribution that changes rarely. `clear()` it when that changes."""

    state_fields = ("table",)

    def __init__(self, space: TaskSpace, block: int = 256) -> None:
        self.space = space
        self.block = block
        self.table = space.tasks([]).table

    def take(self, n: int, draw: Callable[[int], Tasks]) -> Tasks:
        if n > len(self.table):
            self.table = draw(max(n, self.block)).table
        taken, self.table = self.table[:n], self.table[n:]
        return Tasks(self.space, taken)

    def clear(self) -> None:
        self.table = self.table[:0]
