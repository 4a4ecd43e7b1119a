"""The server under steady load, while its store changes and its processes die. Each test leaves day and night live."""

import os
import signal
from urllib.parse import unquote

import pytest
import torch

import cl_ray
from cl_ray.config.serve import ServeSettings
from cl_ray.serving.messages import Group
from tests.serving.helpers import damaged_weights, failures, frame, live, load, metric, republish, until

FOG = "thick fog é"
DAY, NIGHT = "cl-ray.expert.day", "cl-ray.expert.night"


@pytest.fixture
def steady(server):
    """No request may fail during the test."""
    until(lambda: len(server.pids(DAY)) == len(server.pids(NIGHT)) == 1)
    with load(server.client, [frame("day"), frame("night"), frame("fog")]) as responses:
        yield responses
        wait_for_more(responses)
    assert failures(responses) == []


def wait_for_more(responses):
    count = len(responses)
    until(lambda: len(responses) >= count + 6)


def answered_by(server, condition, field, expected):
    """Several answers in a row, so that both routers have most likely had a say."""
    return all(server.client.post("/v1/predict", content=frame(condition)).json()[field] == expected for _ in range(6))


def test_adding_replacing_rolling_back_and_removing(server, steady):
    untouched = server.pids(DAY) | server.pids("cl-ray", "Router")
    old = live(server.client)["night"]["version"]

    cl_ray.promote(server.store, FOG)
    new = republish(server.store, "night")
    until(lambda: answered_by(server, "fog", "domain", FOG) and answered_by(server, "night", "version", new))
    assert unquote(server.client.post("/v1/predict", content=frame("fog")).headers["x-domain"]) == FOG

    cl_ray.rollback(server.store, "night")
    cl_ray.remove(server.store, FOG)
    until(lambda: answered_by(server, "night", "version", old) and FOG not in live(server.client))
    until(lambda: len(server.pids("cl-ray.expert")) == 2)

    assert untouched == server.pids(DAY) | server.pids("cl-ray", "Router")
    assert {old, new} <= {response.json()["version"] for response in steady}


def test_a_broken_version_a_dead_reconciler_and_a_reapplied_config_lose_no_expert(server, steady):
    experts, old = server.pids("cl-ray.expert"), live(server.client)["night"]["version"]
    republish(server.store, "night", weights=damaged_weights(server.store))

    (reconciler,) = server.pids("cl-ray", "Reconciler")
    os.kill(reconciler, signal.SIGKILL)
    assert server.client.post("/v1/predict?camera=south", content=frame("day")).json()["domain"] == "day"
    until(lambda: server.pids("cl-ray", "Reconciler") - {reconciler})
    server.apply()

    problems = until(lambda: server.client.get("/v1/domains").json()["problems"])
    assert "corrupted" in problems["night"]
    assert answered_by(server, "night", "version", old)
    until(lambda: metric(server.client, "cl_ray_update_failing", domain="night") == 1)
    cl_ray.rollback(server.store, "night")
    until(lambda: not server.client.get("/v1/domains").json()["problems"])
    assert server.pids("cl-ray.expert") == experts


def test_a_killed_expert_fails_no_request(server, steady):
    (night,) = server.pids(NIGHT)
    with load(server.client, [frame("night")], clients=3, pause=0) as responses:
        wait_for_more(responses)
        os.kill(night, signal.SIGKILL)
        until(lambda: server.pids(NIGHT) - {night})
        wait_for_more(responses)
    assert failures(responses) == []


def test_load_grows_its_own_expert_alone(server):
    until(lambda: len(server.pids(DAY)) == len(server.pids(NIGHT)) == 1)
    day = server.pids(DAY)
    # Forced, so that the requests wait for the expert and not for the router.
    with load(server.client, [frame("night")], clients=12, pause=0, domain="night") as responses:
        until(lambda: len(server.pids(NIGHT)) == 2)
        assert server.pids(DAY) == day
    until(lambda: live(server.client)["night"]["replicas"] == 1 == len(server.pids(NIGHT)))
    assert failures(responses) == []


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU can be used")
def test_a_replica_that_cannot_use_its_gpu_fails_with_the_cause(server, monkeypatch):
    from ray import serve

    from cl_ray.serving import apps

    monkeypatch.setattr(apps, "prefix", str)
    name = apps.launch(str(server.store), Group("ночь", "", 0.02), [], None, ServeSettings(), 1)
    failed = until(lambda: apps.cannot_start(app := serve.status().applications[name]) and app)
    serve.delete(name)
    assert apps.failure(failed).startswith("it reserved a GPU") and "serve.gpus=0" in apps.failure(failed)
