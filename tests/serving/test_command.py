"""`cl-ray serve` as a user runs it."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil
import pytest

import cl_ray
from cl_ray.core.errors import ConfigError, StoreError
from cl_ray.data.scenes import generate_scene
from cl_ray.serving import build
from cl_ray.serving.access import Access
from tests.serving.helpers import encode, failures, frame, live, load, until


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("CL_RAY_API_KEY", raising=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_other_addresses_need_a_key(host, monkeypatch):
    with pytest.raises(ConfigError, match="CL_RAY_API_KEY"):
        Access.from_environment().require_for(host)
    monkeypatch.setenv("CL_RAY_API_KEY", "secret")
    Access.from_environment().require_for(host)


def test_what_cannot_work_is_refused_before_ray_starts(store, tmp_path):
    with pytest.raises(ConfigError, match="CL_RAY_API_KEY"):
        cl_ray.serve(tmp_path, host="0.0.0.0")
    with pytest.raises(StoreError, match="is not a store"):
        cl_ray.serve(tmp_path)
    with pytest.raises(ConfigError, match="Did you mean max_replicas"):
        cl_ray.serve(store, "max_replica=3")
    with pytest.raises(ConfigError, match="min_replicas is 3"):
        build({"store": str(store), "min_replicas": 3})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (tmp_path / "roads.yaml").write_text(f"store: store\nserve: {{port: {taken.getsockname()[1]}}}")
        with pytest.raises(ConfigError, match="already in use"):
            cl_ray.serve(tmp_path / "roads.yaml")


@pytest.fixture
def command(detection_store, tmp_path):
    store = shutil.copytree(detection_store, tmp_path / "store")
    cl_ray.remove(store, "night")
    cl_ray.remove(store, "shuttle")
    log = tmp_path / "log"
    settings = ["min_replicas=0", "downscale_seconds=3", "timeout=240", "share_from=1", "dedicated=[dya]"]
    with log.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, "-m", "cl_ray", "serve", store, "--port", "0", *settings],
            stderr=file,
            env=os.environ | {"RAY_ADDRESS": "local"},
        )
    try:
        until(lambda: "Serving at" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        assert "'dya', which is not a live domain" in log.read_text()
        url = log.read_text().split("Serving at ")[1].split()[0]
        with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
            yield process, client, store
    finally:
        process.terminate()
        process.wait(300)


def replicas_of(process, name):
    """The command's processes that write the log of a replica with this in its name."""
    found = set()
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if any(
                "/serve/replica_" in file.path and name in file.path and file.mode != "r" for file in child.open_files()
            ):
                found.add(child)
    return found


def test_shared_replicas_from_zero_a_new_class_a_new_domain_and_a_drain(command):
    process, client, store = command
    image = encode(generate_scene("day", 3, shuttles=True).image)
    (reconciler,) = replicas_of(process, "Reconciler")
    for holds_no_model in (psutil.Process(process.pid), reconciler):
        assert not any("libtorch" in mapped.path for mapped in holds_no_model.memory_maps())
    assert client.base_url.host == "127.0.0.1"
    until(lambda: live(client)["day"]["replicas"] == 0)
    assert "shuttle" not in client.post("/v1/predict", content=image).json()["classes"]

    cl_ray.rollback(store, "shuttle")
    answer = until(lambda: (a := client.post("/v1/predict?confidence=0", content=image).json())["specialists"] and a)
    expected = cl_ray.load(store).predict(image, confidence=0)
    assert "shuttle" in answer["classes"] and expected.detections
    best, *_ = expected.detections
    assert answer["detections"][0]["score"] == pytest.approx(best.score, rel=0.05)
    assert any(d["label"] == best.label and d["box"] == pytest.approx(best.box, abs=1) for d in answer["detections"])
    assert client.post("/v1/predict", content=image, headers={"Accept": "image/png"}).content.startswith(b"\x89PNG")

    with load(client, [image, frame("night")], clients=2, pause=0) as responses:
        until(lambda: responses)
        replicas = replicas_of(process, "expert.shared")
        cl_ray.rollback(store, "night")
        until(lambda: "night" in live(client) and client.post("/v1/predict?domain=night", content=image).is_success)
        assert replicas and replicas_of(process, "expert.") == replicas
    assert failures(responses) == []
    assert all(domain["shared"] for domain in live(client).values())

    children = psutil.Process(process.pid).children(recursive=True)

    def slowly():
        yield image[:100]
        # A later request has been answered, so this one is in.
        client.post("/v1/predict", content=image).raise_for_status()
        process.send_signal(signal.SIGTERM)
        until(lambda: client.get("/healthz").status_code == 503)
        assert client.post("/v1/predict", content=image).status_code == 503
        yield image[100:]

    assert client.post("/v1/predict", content=slowly()).status_code == 200
    assert process.wait(300) == 0
    until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
