"""Ways to take CPU time and peak memory."""

import json
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]


def in_turns(works, seconds, turns=4):
    """The mean CPU seconds of a call of each function.

    They take `turns` turns of `seconds` each, so that a change in the machine's load falls on them alike.
    One more comes first, and warms them up. The mean keeps the rare, dear calls in, such as fits.
    """
    spent, calls = [0.0] * len(works), [0] * len(works)
    for turn in range(turns + 1):
        for position, work in enumerate(works):
            if not turn:
                work()  # loads its kernels
            start, burst = time.process_time(), 1
            while (elapsed := time.process_time() - start) < seconds or burst == 1:
                for _ in range(burst):
                    work()
                calls[position] += burst * bool(turn)
                burst += 1 + burst // 4  # reading the clock is a system call
            spent[position] += elapsed * bool(turn)
    return [total / count for total, count in zip(spent, calls, strict=True)]


def once(work):
    """The CPU seconds of one call, with those of any processes that it waits for."""
    start = time.process_time() + sum(os.times()[2:4])
    work()
    return time.process_time() + sum(os.times()[2:4]) - start


def forked(function, *arguments):
    """The result of a call in a copy of this process, and the megabytes that it added at its peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = function(*arguments)
    return result, round((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000)


def new_process(*arguments, python=sys.executable, **variables):
    """Runs Python. Returns its output, its CPU seconds with its children's, and its peak megabytes."""
    # The launcher is small: a process inherits its parent's size as its first peak.
    command = [sys.executable, "-S", "-c", _LAUNCHER, python, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[4:]} failed:\n{done.stdout}{done.stderr}")
    output, _, usage = done.stdout.rstrip().rpartition("\n")
    return output, *json.loads(usage)


_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(f"\\n[{usage.ru_utime + usage.ru_stime}, {round(usage.ru_maxrss / 1000)}]")
sys.exit(bool(status))
"""


def syllabus(report, measurement, *arguments):
    """What a function of `syllabus_peer` returns, or None without the peer."""
    if report.syllabus is None:
        return None
    # Always another process: importing Syllabus changes NumPy's error mode.
    call = json.dumps([measurement, *arguments])
    output, *_ = new_process("-m", "benchmarks.speed.syllabus_peer", call, python=report.syllabus)
    return json.loads(output.splitlines()[-1])
