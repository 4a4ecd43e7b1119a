"""The commands as users run them, each on its own embedded Ray."""

import functools
import json
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
import yaml
from typer.testing import CliRunner

import cl_ray
from cl_ray.cli import app
from cl_ray.data.scenes import CLASSES
from tests.cluster.access import is_alive, until

TINY = {"arch": "fpn", "encoder": "tu-mobilenetv3_small_050", "pretrained": False}


def command(*arguments):
    return [sys.executable, "-m", "cl_ray", *map(str, arguments)]


def run(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600)


def run_here(*arguments):
    """For the commands that start no Ray."""
    return CliRunner().invoke(app, list(map(str, arguments)))


def write_config(folder, domains, **settings):
    config = {"store": "store", "classes": list(CLASSES), "expert": TINY, "domains": domains, **settings}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


def test_four_jobs_run_at_once_and_a_failing_domain_stops_no_other(tmp_path, scenes):
    domains = {name: {"data": str(scenes / name)} for name in ("day", "rain")}
    domains["fog"] = {"data": str(scenes / "fog"), "init": "day", "train": {"lr": 1e30}}
    train, router = {"steps": 150, "batch_size": 2, "image_size": 64}, {"kind": "autoencoder", "steps": 300}
    done = run("train", write_config(tmp_path, domains, train=train, router=router), "--json")

    assert done.returncode == 1
    assert "Error: fog failed: the loss became" in done.stderr
    assert all(line.startswith(("day ", "rain ", "fog ", "Error")) for line in done.stderr.splitlines())
    assert [outcome["status"] for outcome in json.loads(done.stdout)["outcomes"]] == [
        "published",
        "published",
        "failed",
    ]
    listed = json.loads(run_here("list", tmp_path / "store", "--json").stdout)["domains"]
    jobs = [job for domain in listed for job in domain["jobs"].values()]
    assert len({job["ray_run"] for job in jobs}) == 4
    assert max(job["started"] for job in jobs) < min(job["ended"] for job in jobs)
    assert len(list(tmp_path.glob("store/logs/day-*/events.out.tfevents.*"))) == 2


def test_a_killed_worker_and_an_interrupted_command_both_resume(tmp_path, scenes):
    train, store = {"steps": 80, "batch_size": 2, "image_size": 64}, tmp_path / "store"
    config = write_config(
        tmp_path, {"day": {"data": str(scenes / "day")}}, train=train, resources={"checkpoint_seconds": 0}
    )

    def checkpointed():
        return max((path.stat().st_mtime for path in store.glob("jobs/*/checkpoint.safetensors")), default=0)

    # A shell starts background jobs with SIGINT ignored, and their children inherit that.
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen(command("train", config), stderr=subprocess.PIPE, text=True, preexec_fn=listen)
    try:
        until(checkpointed)
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if "RayTrainWorker" in " ".join(child.cmdline()):
                    child.kill()
        killed = time.time()
        until(lambda: checkpointed() > killed)
        assert cl_ray.describe(store)["domains"] == []
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert all(line.startswith("day ") for line in process.communicate(timeout=120)[1].splitlines() if line)
    finally:
        process.kill()
    assert process.returncode == 130
    until(lambda: not any(map(is_alive, children)), 30)
    assert run("train", config, "resources.checkpoint_seconds=60").returncode == 0
    job = cl_ray.describe(store)["domains"][0]["jobs"]["expert"]
    assert 0 < job["resumed_from"] < job["steps"] == 80


def test_more_gpus_than_there_are(tmp_path, scenes):
    done = run("train", write_config(tmp_path, {"day": {"data": str(scenes / "day")}}), "resources.gpus=64")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "64 GPUs each can never fit" in done.stderr
    assert not (tmp_path / "store").exists()


def test_the_store_commands(store):
    assert "night is out of service" in run_here("remove", store, "night").stdout
    assert "night is live as" in run_here("rollback", store, "night").stdout
    assert "has no staged version" in run("promote", store, "night").stderr
    assert "rollback night" in run_here("history", store).stdout
    assert "Deleted 0 files" in run_here("gc", store).stdout
    assert "night" not in run_here("list", f"{store}@4").stdout.split("revision")[1]
    assert "mIoU, own expert" in run_here("evaluate", store).stdout


@pytest.mark.parametrize(
    ("code", "unwanted"), [("import cl_ray.cli", "torch ray numpy pydantic"), ("cl_ray.load", "ray")]
)
def test_imports_stay_lazy(code, unwanted):
    script = f"import sys, cl_ray; {code}; print(*set({unwanted.split()}) & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "\n"
