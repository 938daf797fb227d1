"""A real Ray cluster on loopback, started with `ray start` and stopped by process id."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # every node's address is the loopback one
    "RAY_AUTH_MODE": "disabled",
    # So that a dead node is noticed within seconds.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_failure_threshold": "3",
}

# `ray start`, for a second node. Ray has one switch both to allow such a node and to trade 127.0.0.1 for the
# machine's outward address; this keeps the first effect without the second.
RAY_START = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
main()
"""


class LoopbackCluster:
    def __init__(self):
        self._scratch = tempfile.TemporaryDirectory(prefix="ray-")  # short, for the sake of socket names
        home = Path(self._scratch.name)
        # Without this file the head asks the clouds' metadata addresses where it runs, statistics off or not.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {**os.environ, **SETTINGS, "HOME": str(home)}
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.nodes = []

    def start_node(self, cpus, **variables):
        """The first is the head. Returns when the node has joined."""
        head = [
            "--head",
            f"--port={self.port}",
            "--include-dashboard=false",
            "--no-monitor",
            f"--temp-dir={self._scratch.name}",
        ]
        first_port = 20_000 + (self.port % 40) * 200 + len(self.nodes) * 50
        command = [sys.executable, "-c", RAY_START, "start", "--block", "--disable-usage-stats"]
        command += [f"--address={self.address}"] if self.nodes else head
        command += ["--node-ip-address=127.0.0.1", f"--num-cpus={cpus}", "--object-store-memory=200000000"]
        command += [
            f"--min-worker-port={first_port}",
            f"--max-worker-port={first_port + 49}",
            "--dashboard-agent-listen-port=0",
        ]
        log = Path(self._scratch.name, f"node-{len(self.nodes)}.log")
        with log.open("w") as output:
            environment = {
                **self.environment,
                **variables,
                "PYTHONUNBUFFERED": "1",
                "TMPDIR": self._scratch.name,
            }
            node = subprocess.Popen(
                command, stdout=output, stderr=output, env=environment, start_new_session=True
            )
        self.nodes.append(node)
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in log.read_text():
            assert node.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        return node

    @staticmethod
    def kill(node):
        """As a power cut would: the node and all that it started, which share its session."""
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(stat.read_text().rpartition(")")[2].split()[3]) == node.pid:
                    os.kill(int(stat.parent.name), signal.SIGKILL)
        node.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in reversed(self.nodes):
            if node.returncode is None:
                self.kill(node)
        self._scratch.cleanup()
