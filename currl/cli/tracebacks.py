"""Errors in the user's own files, shown without the frames of currl that led there."""

import sys
import sysconfig
from pathlib import Path
from types import TracebackType

import currl

_LIBRARIES = [*currl.__path__, *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]


def print_users_traceback(error: Exception) -> bool:
    """Print it from the first frame in the user's files. False, with nothing printed, if it has none."""
    start = _first_users_frame(error.__traceback__)
    if start is None and not isinstance(error, SyntaxError):  # which names its own file and line
        return False
    sys.excepthook(type(error), error.with_traceback(start), start)
    return True


def users_line(error: Exception) -> str:
    """Where in the user's files it arose, in brackets after a space, or nothing."""
    if (start := _first_users_frame(error.__traceback__)) is None:
        return ""
    return f" ({Path(start.tb_frame.f_code.co_filename).name}, line {start.tb_lineno})"


def _first_users_frame(frame: TracebackType | None) -> TracebackType | None:
    while frame is not None:
        name = frame.tb_frame.f_code.co_filename
        if not name.startswith("<") and not any(Path(name).is_relative_to(each) for each in _LIBRARIES):
            break
        frame = frame.tb_next
    return frame
