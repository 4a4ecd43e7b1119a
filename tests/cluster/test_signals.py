"""However a command ends, the Ray that it started ends with it."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.cluster.access import is_alive, until

COMMAND = """
import sys, time
from cl_ray.cli import app, main
from cl_ray.distributed.runtime import connect

@app.command()
def hold():
    with connect("local", num_cpus=1):
        import ray
        def leave_a_child():
            import os, subprocess
            subprocess.Popen(["sleep", "300"], start_new_session=True)
            return os.nice(0)
        print(ray.get(ray.remote(leave_a_child).remote()), flush=True)
        time.sleep(300)
main()
"""


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_process_no_scratch_and_no_stack_dump(tmp_path, number, code):
    environment = {name: value for name, value in os.environ.items() if name != "RAY_worker_niceness"}
    environment |= {"TMPDIR": str(tmp_path), "RAY_TMPDIR": "/tmp"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", COMMAND, "hold"], env=environment, text=True, **pipes) as process:
        try:
            niceness = process.stdout.readline()
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(number)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, errors, niceness) == (code, "", f"{os.nice(0)}\n")
    assert len(children) > 5
    until(lambda: not any(map(is_alive, children)) and not list(tmp_path.iterdir()), 15)
