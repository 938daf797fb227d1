"""Key-door-light through the command line: seconds and memory to solve it, and steps for each teacher.

python benchmarks/key_door_light.py time     # five runs of `currl train`, each pinned to one core
python benchmarks/key_door_light.py steps    # ten seeds of auto, uniform and target, capped at 10M steps
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CURRL = [sys.executable, "-m", "currl"]


def timed_run(seed: int, out: Path) -> dict:
    command = [*CURRL, "train", "key-door-light", "--until", "0.9", "--seed", str(seed), "--out", str(out)]
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start
    assert status == 0, f"failed: {command}"
    result = json.loads((out / "result.json").read_text())
    return {
        "wall seconds": seconds,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "training seconds": result["seconds"],
        "peak MB": usage.ru_maxrss / 1024,
        "million steps": (result["solved_at"] or float("inf")) / 1e6,
        "score": result["score"],
    }


def stock_score(model_path: Path, episodes: int = 500) -> float:
    """The saved model's success rate with stock SB3, in the plain Gymnasium environment."""
    import gymnasium
    import numpy as np
    from stable_baselines3 import PPO

    import currl  # noqa: F401  (registers the id)

    model = PPO.load(model_path, device="cpu")
    envs = gymnasium.make_vec("currl/KeyDoorLight-v0", episodes, "sync")
    observations, solved, ended = (
        envs.reset(seed=12345)[0],
        np.zeros(episodes, bool),
        np.zeros(episodes, bool),
    )
    while not ended.all():
        observations, rewards, terminated, truncated, _ = envs.step(model.predict(observations)[0])
        solved |= (rewards > 0) & ~ended
        ended |= terminated | truncated
    return float(solved.mean())


def measure_time(folder: Path) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    timed_run(1000, folder / "warm-up")  # fills numba's cache
    rows = [timed_run(seed, folder / str(seed)) for seed in range(5)]
    for seed, row in enumerate(rows):
        row["score in stock SB3"] = stock_score(folder / str(seed) / "model.zip")
    for name in rows[0]:
        values = [row[name] for row in rows]
        print(f"{name:20} median {statistics.median(values):7.3f}   ({min(values):.3f} to {max(values):.3f})")


def measure_steps(folder: Path) -> None:
    options = ["--teachers", "auto,uniform,target", "--seeds", "10", "--steps", "10000000", "--until", "0.9"]
    subprocess.run([*CURRL, "compare", "key-door-light", *options, "--out", str(folder)], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["time", "steps"])
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"time": measure_time, "steps": measure_steps}[arguments.what](arguments.out or Path(scratch))
