"""The API and the page before a router whose one expert is a stand-in."""

import asyncio
import socket
import threading
from collections import Counter
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect

from cl_ray.config.serve import ServeSettings
from cl_ray.core.results import Detection, Route
from cl_ray.data import palette
from cl_ray.distributed.runtime import EMBEDDED, environment
from cl_ray.serving.access import Access
from cl_ray.serving.messages import Recipe, Release, Reply, Service
from cl_ray.serving.metrics import Metrics
from cl_ray.serving.server import SERVE_ENVIRONMENT
from tests.serving.helpers import MARKUP, choose, frame, until

FOUND = [Detection(MARKUP, 0.9, (150, 40, 160, 60)), Detection("car", 0.5, (20, 60, 60, 100))]


class Call:
    """A call to an expert, which never answers at a confidence of 1."""

    def __init__(self, confidence):
        self.stuck, self.cancelled = confidence == 1, False

    def __await__(self):
        return asyncio.sleep(600 * self.stuck, Reply(160, 128, detections=FOUND)).__await__()

    def cancel(self):
        self.cancelled = True


@pytest.fixture(scope="module")
def stand_in():
    with environment(EMBEDDED | SERVE_ENVIRONMENT):  # Ray reads these once, as it loads.
        from cl_ray.serving.api import create_api
        from cl_ray.serving.router import RouterReplica
        from cl_ray.serving.routing_table import RoutingTable
    calls = []

    def remote(image, confidence, alone):
        calls.append(Call(confidence))
        return calls[-1]

    releases = {"day": Release(Recipe("day", "", (), ""), "app", "v1", {}, (MARKUP, "car"))}
    table, router = object.__new__(RoutingTable), object.__new__(RouterReplica)
    table.task, table.releases, table.requests = "detection", releases, 0
    table.handles = {"app": SimpleNamespace(predict=SimpleNamespace(remote=remote))}
    table.route = lambda image: Route("day")
    router.settings, router.access, router.metrics = ServeSettings(timeout=2), Access(None), Metrics("router")
    router.service = Service("store", 1, releases, {"day": 1}, [], {})
    router._tables, router._waiting = [table], Counter()
    router._threads = SimpleNamespace(run=lambda job, alone: asyncio.to_thread(job))

    server = uvicorn.Server(uvicorn.Config(create_api(router), log_config=None, loop="asyncio"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        until(lambda: server.started)
        yield SimpleNamespace(address=address, url=f"http://127.0.0.1:{address[1]}", router=router, calls=calls)
        server.should_exit = True
        thread.join()


def test_a_slow_body_and_a_slow_expert_run_out_of_time_and_free_their_places(stand_in):
    with socket.create_connection(stand_in.address, timeout=60) as slow:
        slow.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\nhalf")
        url = f"{stand_in.url}/v1/predict?confidence=1"
        response = httpx.post(url, content=frame("day"), timeout=60, trust_env=False)
        assert slow.recv(12) == b"HTTP/1.1 408"
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert "time limit" in response.json()["detail"]
    assert (stand_in.calls[-1].cancelled, stand_in.router.requests) == (True, 0)


def test_the_page_draws_boxes_and_their_whole_captions(stand_in, page):
    def colour(x, y):
        """At a pixel of the frame, which the canvas shows eight times as large."""
        return page.evaluate(f"[...picture.getContext('2d').getImageData({8 * x}, {8 * y}, 1, 1).data]")[:3]

    page.goto(stand_in.url)
    choose(page, frame("day"))
    expect(page.locator("#legend li")).to_have_text(["car1", f"{MARKUP}1"])
    assert (page.locator("img").count(), page.title()) == (0, "cl-ray")
    markup, car = palette([MARKUP, "car"]).tolist()
    assert colour(20, 80) == colour(60, 80) == colour(40, 100) == car != colour(40, 80)
    assert colour(150, 50) == colour(140, 37) == markup
