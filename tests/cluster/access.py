"""A test's cluster as its user sees it, and the settings that keep it on loopback and apart from any other."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from cl_ray.distributed.runtime import EMBEDDED


class Cluster:
    def __init__(self, address, environment):
        self.address, self.environment = address, environment
        self.folder = Path(environment["RAY_TMPDIR"])

    def run(self, *command, code=0, cwd=None, **variables):
        """Standard output and standard error of `python -m command`, which must end with `code`."""
        environment, command = (
            {**os.environ, **self.environment, **variables},
            [sys.executable, "-m", *map(str, command)],
        )
        done = subprocess.run(command, env=environment, cwd=cwd, text=True, capture_output=True, timeout=900)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout, done.stderr


@contextmanager
def isolated():
    """The variables to add for a user's commands, and the nodes' whole environment, which has no credentials."""
    # Not under pytest's folder: the path of a Unix socket must be short.
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        users = {**EMBEDDED, "RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(16), "OMP_NUM_THREADS": "1"}
        users |= {"RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled://"}
        nodes = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | users
        nodes |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
        nodes |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "CL_RAY_CACHE_DIR": f"{folder}/cache"}
        yield users, nodes


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value
