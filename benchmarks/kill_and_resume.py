"""Kill a run at random moments, cut its newest checkpoint short and fill its disk; then compare it with an
unbroken run, bit for bit.

    python benchmarks/kill_and_resume.py [--kills 50] [--small-disk DIR]

`--small-disk` is an empty folder on a file system of a few megabytes, such as a tmpfs, that may be filled.
"""

import argparse
import contextlib
import random
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from small_runs import assert_same_state, checkpoint_steps, final_state, scalars, start_command, wait_until

import currl

# With a checkpoint at every rollout, a good part of all moments lie inside the writing of one.
OFTEN = ["--set", "checkpoint_every_seconds=0"]
STEPS_PER_KILL = 60_000


def newest(folder: Path) -> int:
    return max(checkpoint_steps(folder), default=-1)


def resumed_from(error: str) -> int:
    return int(re.search(r"Continuing from the checkpoint at step ([\d,]+)", error)[1].replace(",", ""))


def finish_and_compare(folder: Path, steps: int, whole: Path) -> None:
    expected, process = newest(folder), start_command("resume", folder)
    assert resumed_from(process.communicate()[1]) == expected and process.returncode == 0
    currl.train("key-door-light", steps=steps, out=whole)
    assert_same_state(final_state(folder), final_state(whole))
    assert scalars(folder, "target/score") == scalars(whole, "target/score")


def kill_often(scratch: Path, kills: int) -> None:
    folder, steps, rng = scratch / "killed", STEPS_PER_KILL * (kills + 5), random.Random(0)
    cut_short = mid_write = 0
    for kill in range(kills):
        if kill % 10 == 9:
            path = max((folder / "checkpoints").glob("*.npz"))
            path.write_bytes(path.read_bytes()[: rng.randrange(path.stat().st_size)])
            cut_short += 1
        before = newest(folder)
        expected = checkpoint_steps(folder)[-2] if kill % 10 == 9 else before
        first = ["train", "key-door-light", "--steps", steps, *OFTEN, "--out", folder]
        process = start_command(*(["resume", folder] if kill else first))
        if kill:
            assert resumed_from(process.stderr.readline()) == expected, f"after kill {kill}"
        if kill % 5 != 1:  # the others are killed while they start training
            wait_until(lambda before=before: newest(folder) > before + 8192, process)
        time.sleep(rng.uniform(0, 0.06))
        process.kill()
        process.communicate()
        mid_write += any(folder.rglob("*.partial"))
        for partial in folder.rglob("*.partial"):
            partial.unlink()  # so that the next count is of new ones
    finish_and_compare(folder, steps, scratch / "whole")
    print(f"{kills} kills ({mid_write} inside a write) and {cut_short} truncated checkpoints: bit-identical.")


def fill_disk(scratch: Path, disk: Path) -> None:
    folder, steps = disk / "run", 1_000_000
    process = start_command("train", "key-door-light", "--steps", steps, *OFTEN, "--out", folder)
    wait_until(lambda: newest(folder) > 100_000, process)
    with (disk / "ballast").open("wb", buffering=0) as ballast:
        while process.poll() is None:
            with contextlib.suppress(OSError):
                ballast.write(bytes(65536))
    error = process.communicate()[1]
    assert process.returncode == 1 and "currl resume" in error and "Traceback" not in error, error
    (disk / "ballast").unlink()
    finish_and_compare(folder, steps, scratch / "roomy")
    shutil.rmtree(folder)
    print(f"A full disk: bit-identical, after this message.\n{error}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--small-disk", type=Path)
    arguments = parser.parse_args()
    if arguments.small_disk and shutil.disk_usage(arguments.small_disk).free > 100_000_000:
        parser.error("--small-disk has over 100 MB free, and would be filled. Mount a smaller one.")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.small_disk:
            fill_disk(Path(scratch), arguments.small_disk)
        if arguments.kills:
            kill_often(Path(scratch), arguments.kills)
