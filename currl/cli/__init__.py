"""The `currl` command. Commands import what they need as they run, so that `--help` is quick."""

import sys
from collections.abc import Sequence

from cyclopts import App, Parameter

import currl
from currl.cli import check, listing, reproduce, runs, select

app = App(
    name="currl",
    help="Curriculum learning: pick what a learner trains on next, and see whether that helped.",
    version=currl.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.command(runs.train)
app.command(runs.compare)
app.command(runs.resume)
app.command(runs.report)
app.command(runs.evaluate, name="eval")
app.command(check.check)
app.command(listing.list_names, name="list")
app.command(reproduce.reproduce)
app.command(select.select)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status. A command may return one too."""
    app.suppress_keyboard_interrupt = False
    try:
        return app(arguments) or 0
    except (currl.CurrlError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"Interrupted. {interrupt}".strip(), file=sys.stderr)
        return 130
