import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.access import Cluster, isolated


class FixedCluster(Cluster):
    """Three nodes and a dashboard."""

    def __init__(self, process, environment):
        self.process = process
        started = self._answer()
        super().__init__(started["address"], environment)
        self.url, self.agent = started["url"], started["agent"]

    def remove_busy_node(self):
        print(file=self.process.stdin, flush=True)
        return self._answer()["removed"]

    def submit(self, *command, **options):
        return self.run("cl_ray", "submit", "--address", self.url, *command, **options)

    def jobs(self, *command, **options):
        return self.run("cl_ray", "jobs", *command, "--address", self.url, **options)

    def _answer(self):
        return json.loads(next(line for line in self.process.stdout if line.startswith("{")))


@pytest.fixture(scope="module")
def cluster():
    script, pipes = Path(__file__).with_name("nodes.py"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with isolated() as (users, nodes), subprocess.Popen([sys.executable, script], env=nodes, text=True, **pipes) as ray:
        yield FixedCluster(ray, users)
