"""CPU time and peak memory of greedy exemplar selection, through each interface, small and large.

    python benchmarks/greedy_selection.py

Every case runs in a new process, so its peak includes Python, the libraries and the data.
"""

import io
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

import currl


def clusters(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Five classes of four Gaussian clusters each, which overlap a little."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((20, columns), np.float32) * np.float32(np.sqrt(16 / columns))
    cluster = rng.integers(20, size=rows)
    x = rng.standard_normal((rows, columns), np.float32)
    for each, centre in enumerate(centres):
        x[cluster == each] += centre
    return x, cluster % 5


def teacher(rows: int, columns: int, picks: int) -> tuple[float, str]:
    x, _ = clusters(rows, columns)
    space = currl.TaskSpace(example=currl.Index(rows, x))
    greedy = currl.make_teacher("greedy", space, seed=0)
    greedy.tell(space.from_codes(np.arange(rows)[:, None]), -np.random.default_rng(0).random(rows))
    seconds = []
    for _ in range(5):
        started = time.process_time()
        greedy.ask(picks)
        seconds.append(time.process_time() - started)
    return float(np.median(seconds)), "one call of ask, median of 5"


def function(rows: int, columns: int, picks: int) -> tuple[float, str]:
    from sklearn.linear_model import LogisticRegression

    from currl.supervised import select_exemplars

    x, y = clusters(rows, columns)
    started = time.process_time()
    selection = select_exemplars(LogisticRegression(), x, y, budget=picks, tolerance=0)
    return time.process_time() - started, f"{len(selection.sizes)} rounds of logistic regression"


def command(rows: int, columns: int) -> tuple[float, str]:
    from currl.cli import main

    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as report:
        data = Path(folder, "data.csv")
        header = ",".join([*(f"x{column}" for column in range(columns)), "label"])
        np.savetxt(data, np.column_stack(clusters(rows, columns)), "%.4g", ",", header=header, comments="")
        started = time.process_time()
        status = main(["select", str(data), "--target", "label", "--out", str(Path(folder, "chosen.csv"))])
        seconds = time.process_time() - started
    assert status == 0
    return seconds, "importing scikit-learn included\n" + report.getvalue()


def measure(case: tuple) -> str:
    interface, *sizes = case
    seconds, remark = interface(*sizes)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{interface.__name__}{tuple(sizes)}: {seconds:.4f} s, peak {peak / 1e6:.0f} MB; {remark}"


CASES = [
    (teacher, 400, 2, 4),
    (teacher, 100_000, 20, 4),
    (teacher, 100_000, 20, 1000),
    (function, 1000, 20, 100),
    (function, 100_000, 20, 1000),
    (function, 100_000, 784, 1000),
    (command, 1000, 20),
    (command, 100_000, 20),
]

if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", LOKY_MAX_CPU_COUNT="1")
    print("interface(rows, columns, picks): CPU time, peak resident memory")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for line in pool.map(measure, CASES):
            print(line, flush=True)
