"""Tables for the terminal."""

from collections.abc import Sequence


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Headings first. Cells are plain text, whatever brackets they hold."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    table = Table(
        *(Column(heading, overflow="fold") for heading in rows[0]), box=box.SIMPLE_HEAD, pad_edge=False
    )
    for row in rows[1:]:
        table.add_row(*row)
    console.print(table)
