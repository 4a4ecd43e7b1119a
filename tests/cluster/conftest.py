import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from cl_ray.distributed.runtime import EMBEDDED


class Cluster:
    """A three-node cluster, as its user sees it. Its nodes have no credentials of their own."""

    def __init__(self, process, environment):
        self.process, self.environment = process, environment
        self.folder = Path(environment["RAY_TMPDIR"])
        started = self._answer()
        self.address, self.url = started["address"], started["url"]

    def remove_busy_node(self):
        print(file=self.process.stdin, flush=True)
        return self._answer()["removed"]

    def start(self, *command, cwd=None, **variables):
        environment = {**os.environ, **self.environment, **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [sys.executable, "-m", *map(str, command)], env=environment, cwd=cwd, text=True, **pipes
        )

    def run(self, *command, code=0, **options):
        """Standard output and standard error of `python -m command`, which must end with `code`."""
        with self.start(*command, **options) as process:
            try:
                output, errors = process.communicate(timeout=900)
            finally:
                process.kill()
        assert process.returncode == code, output + errors
        return output, errors

    def submit(self, *command, **options):
        return self.run("cl_ray", "submit", "--address", self.url, *command, **options)

    def jobs(self, *command, **options):
        return self.run("cl_ray", "jobs", *command, "--address", self.url, **options)

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + 600
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return value

    def _answer(self):
        return json.loads(next(line for line in self.process.stdout if line.startswith("{")))


@pytest.fixture(scope="module")
def cluster():
    # Not under pytest's folder: the path of a Unix socket must be short.
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        shared = {**EMBEDDED, "RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(16), "OMP_NUM_THREADS": "1"}
        nodes = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | shared
        nodes |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
        nodes |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "CL_RAY_CACHE_DIR": f"{folder}/cache"}
        script, pipes = Path(__file__).with_name("nodes.py"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, script], env=nodes, text=True, **pipes) as process:
            yield Cluster(process, shared)
