"""One real cluster on loopback serves all these tests, each of which drives it from a new process."""

import json
import re
import subprocess
import sys

import pytest
from ray_cluster import LoopbackCluster
from small_runs import (
    ROOT,
    assert_same_state,
    checkpoint_steps,
    final_state,
    scalars,
    start_command,
    wait_until,
)

import currl
from currl.experiments.cluster import FolderMirror

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds a node's processes in /proc")

PROBLEM = """
import os, time
import currl

def score(info):
    if "STALL" in os.environ and next(heard) > 600:
        time.sleep(3600)  # this node will be killed, and must be in mid-run then
    return info["is_success"]

heard = iter(range(10**9))
problem = currl.Problem(
    "currl/KeyDoorLight-v0",
    space=currl.TaskSpace(size=currl.Int(5, 8), door=currl.Choice([False]), dark=currl.Choice([False])),
    target={"size": 5},
    score=score,
    learner_options={"n_envs": 32, "n_steps": 16, "normalize": "none"},
)
"""

SERVING = """
import json, numpy as np, ray, currl

ray.init("auto")
space = currl.TaskSpace(size=currl.Int(1, 3))
teacher = currl.serve_teacher(currl.make_teacher("staged", space, lessons=[{"size": 1}, {"size": 3}]), 32)

@ray.remote(num_cpus=0)
def work(teacher):
    played = []
    for _ in range(200):
        tasks = teacher.ask(3)
        teacher.tell(tasks, np.ones(3))
        played += zip(tasks.ids.tolist(), tasks["size"].tolist())
    teacher.flush()
    return played

teacher.ask(1)  # so that this copy holds tasks when it is sent
played = ray.get([work.remote(teacher) for _ in range(2)])
print(json.dumps({"played": played, "told": teacher.state_dict()["told"]}))
"""


@pytest.fixture(scope="module")
def cluster():
    with LoopbackCluster() as cluster:
        cluster.start_node(cpus=1)
        yield cluster


def run_python(cluster, *arguments):
    environment = {**cluster.environment, "RAY_ADDRESS": cluster.address}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_comparison_outlives_a_killed_node_and_equals_a_local_one(cluster, tmp_path):
    (tmp_path / "grids.py").write_text(PROBLEM)
    worker = cluster.start_node(cpus=1, STALL="1")
    arguments = [
        "--seeds",
        1,
        "--steps",
        20_000,
        "--set",
        "checkpoint_every_seconds=0",
        "--out",
        tmp_path / "ray",
    ]
    process = start_command(
        "compare", tmp_path / "grids.py", *arguments, "--ray", cluster.address, env=cluster.environment
    )
    runs = [tmp_path / "ray" / teacher / "seed-0" for teacher in ("auto", "uniform")]
    wait_until(lambda: all(max(checkpoint_steps(run), default=0) > 0 for run in runs), process)
    cluster.kill(worker)
    error = process.communicate(timeout=240)[1]
    assert process.returncode == 0, error
    assert error.count("lost its worker") == 1
    assert re.search("Continuing from the checkpoint at step [1-9]", error)

    local = currl.compare(tmp_path / "grids.py", seeds=1, steps=20_000, out=tmp_path / "local", workers=1)
    summary = json.loads((tmp_path / "ray" / "summary.json").read_text())
    for run in runs:
        twin, teacher = local.folder / run.relative_to(tmp_path / "ray"), run.parent.name
        assert summary["teachers"][teacher]["score"] == local.summary["teachers"][teacher]["score"]
        assert_same_state(final_state(run), final_state(twin))
        assert scalars(run, "teacher/mean_score") == scalars(twin, "teacher/mean_score")
        assert (run / "model.zip").exists()


def test_one_teacher_serves_many_workers(cluster):
    result = json.loads(run_python(cluster, "-c", SERVING).splitlines()[-1])
    assert len({task_id for played in result["played"] for task_id, _ in played}) == result["told"] == 1200
    assert all(sum(size == 3 for _, size in played[-100:]) > 70 for played in result["played"])


def test_the_teacher_actor_drives_rllib(cluster):
    output = run_python(cluster, str(ROOT / "agents" / "rllib_ppo.py"), "2000", "1")
    assert int(re.search(r"2000 steps, .*, (\d+) scores told", output)[1]) > 16


def test_a_mirror_sends_only_what_changed_and_drops_what_is_gone(tmp_path):
    source, copy = FolderMirror(tmp_path / "source"), FolderMirror(tmp_path / "copy")
    source.apply({"kept": b"1", "deep/gone": b"2"})
    copy.apply(source.changes())
    source.apply({"kept": None, "new": b"3"})
    copy.apply(changes := source.changes())
    assert changes == {"kept": None, "new": b"3"}
    assert copy.changes() == {"kept": b"1", "new": b"3"}
