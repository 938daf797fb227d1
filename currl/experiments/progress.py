"""Progress bars, one for each run under way."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

LOG_EVERY_SECONDS = 60


@dataclass(frozen=True)
class Status:
    steps: int
    total_steps: int
    score: float  # the latest on the target
    note: str  # what the teacher is waiting for, or why the run is stuck
    saved: bool = False  # whether the run's folder has just been brought up to date
    finished: bool = False


@contextlib.contextmanager
def progress_bars(shown: bool) -> Iterator[Callable[[str, Status], None]]:
    """Gives `show(name, status)`, which any thread may call. A finished run leaves one line.

    A log file gets no bars, but such a line from each run every minute.
    """
    console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(12),
        TextColumn("{task.completed:,} of {task.total:,} steps, score {task.fields[score]:.3g}"),
        TimeElapsedColumn(),
        # The note takes what width is left, and wraps there.
        TextColumn("{task.fields[note]}", style="dim", markup=False, table_column=Column(ratio=1)),
    )
    bars: dict[str, TaskID] = {}
    logged_at: dict[str, float] = {}
    lock = threading.Lock()
    hidden = not shown or not console.is_terminal
    with Progress(
        *columns, console=console, transient=True, expand=True, refresh_per_second=4, disable=hidden
    ) as display:

        def show(name: str, status: Status) -> None:
            now = time.monotonic()
            with lock:
                if name not in bars:
                    bars[name] = display.add_task(name, total=status.total_steps, score=status.score, note="")
                display.update(bars[name], completed=status.steps, score=status.score, note=status.note)
                if status.finished:
                    display.remove_task(bars.pop(name))
                    console.print(f"{name}: score {status.score:.3g} after {status.steps:,} steps")
                elif hidden and now - logged_at.setdefault(name, now) >= LOG_EVERY_SECONDS:
                    logged_at[name] = now
                    so_far = f"{status.steps:,} of {status.total_steps:,} steps, score {status.score:.3g}"
                    console.print(f"{name}: {so_far}{status.note and '; '}{status.note}", soft_wrap=True)

        yield show
