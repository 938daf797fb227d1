"""What a run has to say: its teacher's changes of course, and why it is stuck."""

import contextlib
import logging
from collections.abc import Callable, Iterator

_NEARLY_ALL = 0.995


def diagnose(recent: tuple[float, float, float] | None, threshold: float | None, forgotten: list[str]) -> str:
    """`recent` is the mean, lowest and highest of the latest training scores."""
    if forgotten:
        others = f" and {len(forgotten) - 1} more" if len(forgotten) > 1 else ""
        return f"forgetting {forgotten[0]}{others}"
    if recent is None:
        return ""
    mean, lowest, highest = recent
    if {lowest, highest} <= {0, 1}:  # success flags
        failing, solved = mean <= 1 - _NEARLY_ALL, mean >= _NEARLY_ALL
    else:
        solved = threshold is not None and lowest >= threshold
        failing = lowest == highest and not solved
        if failing and threshold is None:
            return f"every score is {mean:g}: nothing succeeds yet, or everything is solved"
    if solved:
        return "everything is solved: the teacher's tasks have no more to teach"
    return "nothing succeeds yet: the space may need easier tasks" if failing else ""


@contextlib.contextmanager
def heard_changes(hear: Callable[[str], None]) -> Iterator[None]:
    """Pass on what teachers log inside the block, such as promotions."""
    logger, handler = logging.getLogger("currl.teachers"), logging.Handler()
    handler.emit = lambda record: hear(record.getMessage())  # type: ignore[method-assign]
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
