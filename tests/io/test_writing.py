import os
import subprocess
import sys

import pytest

from cl_ray.core.errors import ClRayError
from cl_ray.io.writing import replacing, save

HOLD = """
import sys
from cl_ray.io.scratch import scratch_folder
from cl_ray.io.writing import replacing
with scratch_folder() as folder, replacing(sys.argv[1]) as draft:
    (folder / "large").write_text("x")
    open(draft, "w").close()
    print(flush=True)
    sys.stdin.read()
"""


def test_the_next_command_deletes_what_a_killed_one_left_but_not_what_a_running_one_holds(tmp_path):
    def start(name):
        command, pipes = [sys.executable, "-c", HOLD, tmp_path / name], dict.fromkeys(("stdin", "stdout"), -1)
        process = subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}, **pipes)
        process.stdout.readline()
        return process

    with start("running") as running:
        with start("killed") as killed:
            killed.kill()
        assert len(list(tmp_path.iterdir())) == 4
        start("next").communicate()
        running.communicate()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["next", "running"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's full device")
def test_a_full_disk_is_named(tmp_path):
    (tmp_path / "mask.png").symlink_to("/dev/full")
    with pytest.raises(ClRayError, match=r"mask\.png cannot be written: No space left"):
        save(f"{tmp_path}/mask.png", b"pixels")
    with (
        pytest.raises(ClRayError, match=r"table\.parquet cannot be written: No space left"),
        replacing(f"{tmp_path}/table.parquet"),
        open("/dev/full", "w") as file,
    ):
        file.write("rows")


def test_the_command_and_a_store_load_where_there_is_no_fork(segmentation_store):
    script = "import os, sys; del os.fork, os.register_at_fork; import cl_ray.cli; cl_ray.cli.main()"
    listed = subprocess.run([sys.executable, "-c", script, "list", segmentation_store], capture_output=True, text=True)
    assert "night" in listed.stdout, listed.stderr
