"""The machinery of comparisons.

python benchmarks/comparisons.py cores      # one worker against two, in wall time: needs an idle machine
python benchmarks/comparisons.py verdicts   # how often equal teachers are told apart
python benchmarks/comparisons.py actor      # tasks a second from one teacher actor, on a loopback cluster
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from ray_cluster import LoopbackCluster

import currl
from currl.experiments.verdict import judge


def timed(*arguments: object) -> tuple[float, float]:
    """A command's wall and CPU seconds."""
    start, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "currl", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cores(scratch: Path) -> None:
    """The runs' own seconds show how far the machine itself slows down with both cores busy."""
    timed("train", "key-door-light", "--steps", 200_000, "--out", scratch / "warm-up")
    walls = []
    for workers in (1, 2):
        out = scratch / str(workers)
        walls.append(timed("compare", "key-door-light", "--seeds", 5, "--workers", workers, "--out", out)[0])
        arms = json.loads((out / "summary.json").read_text())["teachers"].values()
        inside = sum(sum(arm["seconds"]) for arm in arms)
        print(f"--workers {workers}: {walls[-1]:.1f} s; the ten runs' own seconds add up to {inside:.1f}")
    print(f"Two are {walls[0] / walls[1]:.2f} times as fast as one")


def verdicts(scratch: Path) -> None:
    rng, repeats = np.random.default_rng(1), 10_000
    outcomes = {
        "normal": lambda shape: rng.normal(size=shape),
        "skewed": lambda shape: rng.lognormal(size=shape),
        "solved or not": lambda shape: (rng.random(shape) < 0.5) * rng.normal(0.8, 0.02, shape),
        "mostly unsolved": lambda shape: (rng.random(shape) < 0.15) * rng.random(shape),
    }
    for name, draw in outcomes.items():
        rates = []
        for seeds, teachers in ((5, 1), (5, 6), (10, 3), (30, 3)):
            found = [
                judge(dict(enumerate(each[1:] - each[0]))) for each in draw((repeats, teachers + 1, seeds))
            ]
            rate = np.mean([any(word in ("better", "worse") for word, _ in each.values()) for each in found])
            rates.append(f"{seeds} seeds, {teachers} teachers: {rate:.1%}")
        print(f"{name:16}", "; ".join(rates))


def actor(scratch: Path) -> None:
    with LoopbackCluster() as cluster:
        cluster.start_node(cpus=2)
        subprocess.run(
            [sys.executable, __file__, "actor_client", cluster.address], env=cluster.environment, check=True
        )


def actor_client(scratch: Path) -> None:
    import ray

    ray.init(sys.argv[2], logging_level="error")
    space, rng = currl.TaskSpace(size=currl.Int(5, 60), wind=currl.Float(0, 1)), np.random.default_rng(0)
    for name in ("uniform", "auto"):
        for batch in (16, 256, 4096):
            teacher = currl.serve_teacher(currl.make_teacher(name, space, seed=0), batch)
            for seconds in (1, 3):  # the first pass loads the kernels
                teacher.flush()
                start, served = time.monotonic(), 0
                while time.monotonic() - start < seconds:
                    tasks = teacher.ask(batch)
                    teacher.tell(tasks, rng.random(batch) > tasks["wind"], length=tasks["size"])
                    served += batch
                teacher.flush()
            print(f"{name}, batches of {batch}: {served / (time.monotonic() - start):,.0f} tasks/s")


if __name__ == "__main__":
    measures = {each.__name__: each for each in (cores, verdicts, actor, actor_client)}
    if len(sys.argv) < 2 or sys.argv[1] not in measures:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        measures[sys.argv[1]](Path(folder))
