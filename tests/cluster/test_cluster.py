"""One cluster for all of these, in this order: the last leaves it a node short."""

import itertools
import json
import secrets
from pathlib import Path

import fsspec
import httpx
import numpy as np
import pytest
import yaml
from PIL import Image

import cl_ray
from cl_ray.data.scenes import CLASSES
from cl_ray.distributed.runtime import job_environment
from tests.cluster.access import until
from tests.cluster.nodes import free_port
from tests.prediction.footage import live_camera, rows, scene, write_images, write_video
from tests.stores import learn_here

ROOT = Path(__file__).parents[2]
SMALL_STORE = ROOT / "tests/fixtures/format-1/adopted/store"
SECRET = secrets.token_hex(12)
CONDITIONS = ("day", "night", "fog")
TINY = {"classes": list(CLASSES), "expert": {"arch": "fpn", "encoder": "tu-test_resnet", "pretrained": False}}


@pytest.fixture(scope="module")
def trained(cluster, s3, scenes, tmp_path_factory):
    """A store on S3, learned by a submitted job from data on S3, and what the command printed."""
    fsspec.filesystem("s3").put(str(scenes), f"{s3}/cluster/data", recursive=True)
    folder = tmp_path_factory.mktemp("laptop")
    domains = {name: {"data": f"data/{name}"} for name in CONDITIONS}
    config = {**TINY, "store": "store", "train": {"steps": 30, "batch_size": 2}, "domains": domains}
    (folder / "it's $(mine).yaml").write_text(yaml.safe_dump(config))
    command = ["train", "it's $(mine).yaml", f"store={s3}/cluster/store", f"data_root={s3}/cluster", "--json"]
    return f"{s3}/cluster/store", *cluster.submit("--", *command, cwd=folder, AWS_SECRET_ACCESS_KEY=SECRET)


def test_a_submitted_job_trains_on_several_nodes_at_once(trained):
    store, output, progress = trained
    assert {o["name"]: o["status"] for o in json.loads(output)["outcomes"]} == dict.fromkeys(CONDITIONS, "published")
    assert "fog expert: done" in progress
    assert "INFO" not in progress
    runs = [version.jobs["expert"] for version in cl_ray.load(store).domains.values()]
    pairs = itertools.permutations(runs, 2)
    assert any(a["node"] != b["node"] and a["started"] <= b["started"] < a["ended"] for a, b in pairs)


def test_credentials_reach_neither_logs_nor_the_store(cluster, trained):
    store, output, progress = trained
    assert SECRET not in output + progress + cluster.jobs("status", "--json")[0]
    logs = [file for file in (cluster.folder / "ray/session_latest/logs").rglob("*") if file.is_file()]
    assert logs
    assert [file.name for file in logs if SECRET.encode() in file.read_bytes()] == []
    assert not any(
        SECRET.encode() in content
        for content in fsspec.filesystem("s3").cat(store, recursive=True, on_error="omit").values()
    )


def test_ray_data_answers_as_this_process_does(cluster, trained, tmp_path):
    source = write_images(tmp_path / "in", {f"{n}.png": scene(CONDITIONS[n % 3], n, (64, 48)) for n in range(70)})
    write_video(source / "cam.mp4", [scene("night")] * 5)
    (source / "broken.png").touch()
    arguments = [trained[0], source, "--out", tmp_path / "ray", "--address", cluster.address, "--json"]
    output, errors = cluster.run("cl_ray", "predict", *arguments)
    assert (json.loads(output)["frames"], json.loads(output)["errors"]) == (75, 1)
    assert "broken.png is empty" in errors
    cl_ray.predict(trained[0], source, out=tmp_path / "here")
    for theirs, ours in zip(rows(tmp_path / "ray"), rows(tmp_path / "here"), strict=True):
        assert theirs | {"mask": None} == ours | {"mask": None}
        if ours["mask"]:
            assert np.mean(np.array(Image.open(theirs["mask"])) == np.array(Image.open(ours["mask"]))) >= 0.995


def test_the_rayservices_config_serves_that_store(cluster, trained, scenes):
    config = yaml.safe_load(yaml.safe_load((ROOT / "cluster/rayservice.yaml").read_text())["spec"]["serveConfigV2"])
    # Here there is only loopback, no GPU, and no Secret to hold the environment.
    port, (app,) = free_port(), config["applications"]
    config |= {"http_options": {"host": "127.0.0.1", "port": port}, "proxy_location": "HeadOnly"}
    app["args"] |= {"store": trained[0], "routers": 1, "cpus": 0, "gpus": 0}
    app["runtime_env"] = {"env_vars": {**job_environment()["env_vars"], "CL_RAY_API_KEY": "key"}}
    token = {"Authorization": f"Bearer {cluster.environment['RAY_AUTH_TOKEN']}"}
    frame = scenes / "night/images/val/0000.png"

    def answer():
        status = httpx.get(api, headers=token, timeout=300).json()["applications"]["cl-ray"]
        assert status["status"] != "DEPLOY_FAILED", status["message"]
        if status["status"] == "RUNNING":
            response = httpx.post(url, content=frame.read_bytes(), headers={"Authorization": "Bearer key"}, timeout=300)
            return response.is_success and response.json()
        return None

    api, url = f"{cluster.url}/api/serve/applications/", f"http://127.0.0.1:{port}/v1/predict"
    try:
        httpx.put(api, json=config, headers=token, timeout=300).raise_for_status()
        served, expected = until(answer), cl_ray.load(trained[0]).predict(frame)
        assert (served["domain"], served["version"]) == ("night", expected.version)
        assert httpx.post(url, content=frame.read_bytes(), timeout=300).status_code == 401
    finally:
        httpx.delete(api, headers=token, timeout=300)


def test_plain_ray_job_submit_runs_a_workflow(cluster, tmp_path):
    command = ["python", "predict_batch.py", SMALL_STORE, SMALL_STORE.with_name("frames"), tmp_path]
    options = ["--address", cluster.url, "--working-dir", ROOT / "workflows"]
    assert "3 frames and 0 failed" in cluster.run("ray.scripts.scripts", "job", "submit", *options, "--", *command)[0]
    assert len(rows(tmp_path)) == 3


def test_a_detached_job_can_be_stopped(cluster, tmp_path):
    with live_camera(tmp_path) as camera:
        command = ["predict", SMALL_STORE, f"{camera.url}/live", "--out", "out"]
        job = cluster.submit("--detach", "--", *command, cwd=tmp_path)[0].strip()
        until(lambda: list(tmp_path.glob("out/masks/stream/*")))
        status = cluster.jobs("status", job, "--json")[0]
        assert json.loads(status)["status"] == "running"
        assert cluster.jobs("stop", job)[0] == f"{job}: stopped\n"
    assert len(rows(tmp_path / "out")) == len(list(tmp_path.glob("out/masks/stream/*")))
    assert "hunter2" not in status + cluster.jobs("logs", job)[0]


def test_kuberays_probes_need_no_token(cluster):
    for url in (f"{cluster.url}/api/gcs_healthz", f"{cluster.agent}/api/local_raylet_healthz"):
        assert "success" in httpx.get(url, timeout=60).text


def test_a_fixed_cluster_refuses_the_impossible_and_does_not_wait(cluster):
    errors = cluster.submit("--", "doctor", "--gpus", 64, code=1)[1]
    assert "64 GPUs each can never fit" in errors


def test_a_wrong_token_is_explained(cluster):
    assert "needs the cluster's token" in cluster.jobs("status", code=1, RAY_AUTH_TOKEN="wrong")[1]


def test_a_path_that_a_node_cannot_see_is_an_error(cluster, scenes, tmp_path):
    # These nodes share a disk, but each process has its own /proc/self.
    store, arguments = tmp_path / "store", ["day", "/proc/self/cwd/day"]
    errors = cluster.submit("--", "add-domain", store, *arguments, cwd=scenes, code=1)[1]
    assert "cannot see /proc/self/cwd/day" in errors
    assert "Traceback" not in errors
    assert not store.exists()


def test_ddp_survives_a_lost_node_and_scores_as_one_worker(cluster, scenes, tmp_path):
    train = {"steps": 120, "batch_size": 4, "image_size": 64, "lr": 0.005}
    config = {**TINY, "store": "store", "train": train, "domains": {"day": {"data": str(scenes / "day")}}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    command = ["train", "config.yaml", "resources.workers=2", "resources.checkpoint_seconds=1", "--json"]
    job = cluster.submit("--detach", "--", *command, cwd=tmp_path)[0].strip()
    until(lambda: list(tmp_path.glob("store/jobs/*/checkpoint.safetensors")))
    removed = cluster.remove_busy_node()
    (outcome,) = json.loads(cluster.jobs("logs", "--follow", job)[0])["outcomes"]
    run = cl_ray.load(tmp_path / "store").domains["day"].jobs["expert"]
    assert 0 < run["resumed_from"] < run["steps"] == 120
    assert run["node"] != removed
    alone = learn_here({**config, "store": tmp_path / "alone"})["day"]
    assert outcome["metrics"]["miou"] == pytest.approx(alone.metrics["miou"], abs=5)
