import os
import sys
import time

import pytest

from currl import CurrlError
from currl.experiments.parallel import Workers, notify


def test_workers_keep_order_pass_messages_and_hand_back_errors():
    def square(number):
        print("this must not corrupt the reply")
        notify("saw", number)
        return number**2, os.getpid()

    heard = []
    with Workers(2) as workers:
        squares, pids = zip(
            *workers.map(square, [(n,) for n in range(6)], lambda *each: heard.append(each)), strict=True
        )
        with pytest.raises(ZeroDivisionError) as error:
            workers.map(lambda: 1 / 0, [()])
    assert squares == (0, 1, 4, 9, 16, 25) and sorted(heard) == [("saw", n) for n in range(6)]
    assert len(set(pids) - {os.getpid()}) == 2 and "In a worker" in error.value.__notes__[0]
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_a_dead_worker_is_an_error_and_stops_the_others():
    """A fault elsewhere: a dead worker hangs the run."""
    with pytest.raises(CurrlError, match="worker process died"), Workers(2) as workers:
        workers.map(lambda dies: os._exit(9) if dies else time.sleep(3600), [(False,), (True,)])


def test_an_error_that_pickling_would_lose_is_still_reported():
    class SimulatorError(Exception):
        def __init__(self, joint, torque):
            super().__init__(f"{joint} broke at {torque}")

    def fail():
        raise SimulatorError("knee", 9)

    with Workers(2) as workers:
        with pytest.raises(RuntimeError, match="SimulatorError: knee broke at 9"):
            workers.map(fail, [()])
        with pytest.raises(SystemExit, match="no licence"):
            workers.map(sys.exit, [("no licence",)])
