"""Runs that take a fraction of a second, and ways to look at what they leave."""

import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from currl.storage import Checkpoints

ROOT = Path(__file__).parents[1]
TEMPLATE = ROOT / "envs" / "template.py"
ROLLOUT = 512

SMALL_CONFIG = """\
env = "key-door-light"
steps = 20480
eval_episodes = 200
target = { size = 6, door = false, dark = false }

[space]
size = { int = [5, 8] }
door = { choice = [false, true] }
dark = { choice = [false, true] }

[learner_options]
n_envs = 32
n_steps = 16
batch_size = 128
shared_layers = [32]
"""


def small_config(folder):
    path = Path(folder, "small.toml")
    path.write_text(SMALL_CONFIG)
    return path


def events(folder):
    """Every value in a folder's event files, by tag, as (step, value), with nothing purged."""
    found = defaultdict(list)
    for path in sorted(Path(folder).glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                found[value.tag].append((event.step, value))
    return dict(found)


def scalars(folder, tag):
    return sorted((step, value.simple_value) for step, value in events(folder)[tag])


def leaves(value, path=""):
    if isinstance(value, dict | list | tuple):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, f"{path}/{key}")
    elif "/episodes/ep_info_buffer" not in path or not path.endswith("/t"):  # that one is a time
        yield path, np.asarray(value.detach() if hasattr(value, "detach") else value)


def assert_same_state(first, second):
    first, second = dict(leaves(first)), dict(leaves(second))
    assert first.keys() == second.keys()
    assert [path for path in first if not np.array_equal(first[path], second[path])] == []


def final_state(folder):
    """The learner with its environments, teacher and generators."""
    return Checkpoints(Path(folder, "checkpoints")).load()[0]["training"]["model"]


def start_command(*arguments, **options):
    command = [sys.executable, "-m", "currl", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, process, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()
        if time.monotonic() > deadline:
            process.kill()  # which fails the assertion above
        time.sleep(0.02)


def checkpoint_steps(folder):
    return [int(path.stem.split("-")[1]) for path in Checkpoints(Path(folder, "checkpoints")).paths()]
