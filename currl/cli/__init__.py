"""The `currl` command. Commands import what they need as they run, so that `--help` is quick."""

import gc
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

import currl
from currl.cli import check, listing, new, reproduce, runs, select
from currl.cli.tracebacks import print_users_traceback, users_line

app = App(
    name="currl",
    help="Curriculum learning: pick what a learner trains on next, and see whether that helped.",
    version=currl.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
_COMMANDS: dict[str, Callable] = {  # in the order that one meets them
    "new": new.new,
    "check": check.check,
    "train": runs.train,
    "compare": runs.compare,
    "resume": runs.resume,
    "report": runs.report,
    "eval": runs.evaluate,
    "list": listing.list_names,
    "reproduce": reproduce.reproduce,
    "select": select.select,
}
for position, (name, command) in enumerate(_COMMANDS.items()):
    app.command(command, name=name, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status. A command may return one too."""
    app.suppress_keyboard_interrupt = False
    try:
        return app(arguments, print_error=False, exit_on_error=False) or 0
    except UnusedCliTokensError as error:
        message = f"{error} Put commas and no spaces between several values, as in --teachers auto,adr."
    except CycloptsError as error:
        message = str(error)
    except (currl.CurrlError, OSError) as error:
        message = f"{error}{users_line(error)}"
    except KeyboardInterrupt as interrupt:
        print(f"Interrupted. {interrupt}".strip(), file=sys.stderr)
        return 130
    except Exception as error:
        if not print_users_traceback(error):
            raise
        return 1
    print(f"Error: {message}", file=sys.stderr)
    return 1


def run() -> int:
    """The process's entry. Collections over torch's and numba's objects would be a third of a short run."""
    gc.set_threshold(10_000)
    status = main()
    gc.collect()  # finalises what the run left, such as a problem file's open logs
    gc.freeze()  # so that the interpreter's exit does not walk the libraries again
    return status
