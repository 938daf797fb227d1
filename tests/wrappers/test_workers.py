"""Worker processes: what is sent to them, and what happens when they die."""

import multiprocessing
import os
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path

import pytest
from echo_env import Driver, Echo, Ledger

from currl import CurrlError

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")
process_layouts = pytest.mark.parametrize("layout", ["subproc", "async-NextStep", "async-SameStep"])


def processes_of(driver):
    return (driver.env.venv if driver.layout == "subproc" else driver.env.unwrapped).processes


@process_layouts
def test_a_task_costs_one_message_to_one_worker(layout, monkeypatch):
    """Ray 41894: the curriculum slows training as workers grow."""
    with Driver(layout, Echo, Ledger(), n_envs=6) as driver:
        driver.reset()
        sent, send = [], Connection.send
        monkeypatch.setattr(
            Connection, "send", lambda pipe, message: (sent.append(message[0]), send(pipe, message))
        )
        episodes = len(driver.run(20))
        assert sent.count("step") == 6 * 20
        assert len(sent) == 6 * 20 + episodes


class DiesAtSeven(Echo):
    def step(self, action):
        if self.level == 7:
            os._exit(1)
        return super().step(action)


@process_layouts
def test_a_worker_that_dies_in_a_step_is_an_error(layout):
    """Syllabus: a dead worker hangs the run."""
    with Driver(layout, DiesAtSeven, Ledger()) as driver:
        driver.reset()
        with pytest.raises(CurrlError, match="worker process died"):
            driver.run(30)
        assert not any(process.is_alive() for process in processes_of(driver))


@process_layouts
@pytest.mark.parametrize("call", ["reset", "step", "close"])
def test_a_killed_worker_never_blocks(layout, call):
    """Syllabus: a dead worker hangs the run."""
    with Driver(layout, Echo, Ledger()) as driver:
        driver.reset()
        last = processes_of(driver)[-1]  # SB3's earlier workers hold this one's pipe open
        last.kill()
        last.join()
        if call != "close":
            with pytest.raises(CurrlError, match="worker process died"):
                getattr(driver, call)()
    assert not any(process.is_alive() for process in processes_of(driver))


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="lists open files through /proc")
@process_layouts
def test_nothing_is_left_behind(layout, tmp_path, monkeypatch):
    """Syllabus: shared memory leaks."""
    monkeypatch.chdir(tmp_path)
    children = set(multiprocessing.active_children())
    with Driver(layout, Echo, Ledger()) as driver:
        driver.reset()
        driver.run(5)
        pipes = driver.env.venv.remotes if layout == "subproc" else driver.env.unwrapped.parent_pipes
    assert set(multiprocessing.active_children()) == children
    assert all(pipe.closed for pipe in pipes)
    assert [process.exitcode for process in processes_of(driver)] == [0, 0, 0]
    assert not list(tmp_path.iterdir())
    named = [line for line in Path("/proc/self/maps").read_text().splitlines() if "/dev/shm/" in line]
    assert all(line.endswith("(deleted)") or "/sem." in line for line in named)


SIDE_EFFECTS = """
import logging, os, random, signal, sys, threading, warnings
import gymnasium, numpy as np

def settings():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    return repr((np.geterr(), np.get_printoptions(), np.random.get_state(), random.getstate(), handlers,
                 dict(os.environ), warnings.filters, logging.root.handlers, sys.excepthook, sys.path,
                 threading.active_count()))

before = settings()
import currl
assert not {"torch", "numba", "stable_baselines3"} & set(sys.modules)
teacher = currl.make_teacher("uniform", currl.TaskSpace(gravity=currl.Float(5, 20)), seed=0)
envs = currl.make_vector_env("CartPole-v1", teacher, 2, apply="attributes")
envs.reset(seed=0)
while not teacher.told:
    envs.step(np.zeros(2, int))
assert settings() == before
assert "torch" not in sys.modules
"""


def test_importing_and_wrapping_change_nothing_global():
    """Syllabus: importing changes NumPy's error mode."""
    result = subprocess.run([sys.executable, "-c", SIDE_EFFECTS], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
