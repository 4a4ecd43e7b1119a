"""The API and the page before a router whose one expert is a stand-in."""

import asyncio
import itertools
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace
from unittest import mock

import cv2
import httpx
import numpy as np
import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect

from cl_ray.config.serve import ServeSettings
from cl_ray.core.results import Detection, Route
from cl_ray.data import palette
from cl_ray.distributed.runtime import EMBEDDED, environment
from cl_ray.serving.access import Access
from cl_ray.serving.messages import Group, Recipe, Release, Reply, Service
from cl_ray.serving.server import SERVE_ENVIRONMENT
from tests.serving.helpers import MARKUP, TURNED, choose, encode, frame, until

CROWD = [Detection("bus", 0.4 - number / 100, (70 + number, 90, 76 + number, 96)) for number in range(9)]
FOUND = [Detection(MARKUP, 0.9, (150, 40, 160, 60)), Detection("car", 0.5, (20, 60, 60, 100)), *CROWD]
HALF_A_REQUEST = b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\nhalf"
SETTINGS = ServeSettings(timeout=2, max_requests=4, max_uploads=4, backend="torch")


class Call:
    """A call to an expert, which never answers at a confidence of 1."""

    def __init__(self, confidence):
        self.stuck, self.cancelled = confidence == 1, False

    def __await__(self):
        return asyncio.sleep(600 * self.stuck, Reply(detections=FOUND)).__await__()

    def cancel(self):
        self.cancelled = True


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    with environment(EMBEDDED | SERVE_ENVIRONMENT):  # Ray reads these once, as it loads.
        from cl_ray.serving import router as module
        from cl_ray.serving.api import create_api
        from cl_ray.serving.routing_table import RoutingTable
    calls = []

    def remote(recipe, pixels, confidence, alone):
        calls.append(Call(confidence))
        return calls[-1]

    async def sync(*_):
        await asyncio.sleep(600 * bool(router._tables))
        return Service("store", 1, releases, {"day": 1}, [], {}), []

    releases = {"day": Release(Recipe("day", "", ()), Group("day", "", 0), "app", "v1", {}, (MARKUP, "car", "bus"))}
    table, router = object.__new__(RoutingTable), object.__new__(module.RouterReplica)
    table.task, table.releases, table.requests = "detection", releases, 0
    table.handles = {"app": SimpleNamespace(predict=SimpleNamespace(remote=remote))}
    table.route = lambda pixels: Route("day")
    reconciler = SimpleNamespace(sync=SimpleNamespace(remote=sync))
    with mock.patch.multiple(module, serve=mock.MagicMock(), node_cores=lambda: 1, RoutingTable=lambda *_: table):
        module.serve.context._get_global_client().http_config.host = "127.0.0.1"
        asyncio.run(router.__init__(str(tmp_path_factory.mktemp("none")), reconciler, SETTINGS, Access(None)))

    server = uvicorn.Server(uvicorn.Config(create_api(router), log_config=None, loop="asyncio"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        url = f"http://127.0.0.1:{address[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        until(lambda: server.started)
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            yield SimpleNamespace(address=address, url=url, client=client, router=router, calls=calls)
        server.should_exit = True
        thread.join()


def test_a_slow_body_and_a_slow_expert_run_out_of_time_and_free_their_places(stand_in):
    with socket.create_connection(stand_in.address, timeout=60) as slow:
        slow.sendall(HALF_A_REQUEST)
        response = stand_in.client.post("/v1/predict?confidence=1", content=frame("day"))
        assert slow.recv(12) == b"HTTP/1.1 408"
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert "time limit" in response.json()["detail"]
    assert (stand_in.calls[-1].cancelled, stand_in.router.requests) == (True, 0)


def test_overload_gets_503_while_the_server_stays_healthy(stand_in):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(stand_in.client.post, "/v1/predict?confidence=1", content=frame("day"))
        until(lambda: stand_in.router.requests == 4)
        response = stand_in.client.post("/v1/predict", content=frame("day"))
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert "busy with 4" in response.text and stand_in.client.get("/healthz").status_code == 200


def test_stalled_uploads_give_way_to_one_that_keeps_coming(stand_in):
    image, stalled = frame("day"), []

    def slowly():
        for part in np.array_split(np.frombuffer(image, np.uint8), 8):
            yield part.tobytes()
            stalled.append(stack.enter_context(socket.create_connection(stand_in.address, timeout=60)))
            stalled[-1].sendall(HALF_A_REQUEST)
            stand_in.client.get("/healthz")  # By its answer, the server has seen the stalled one.

    with ExitStack() as stack:
        assert stand_in.client.post("/v1/predict", content=slowly()).status_code == 200
        assert stalled[0].recv(12) == b"HTTP/1.1 503"
        assert stand_in.router.uploads.in_progress <= 4
    until(lambda: not stand_in.router.uploads.in_progress)


def test_a_frame_is_decoded_once_even_to_be_drawn_on(stand_in):
    with mock.patch.object(cv2, "imdecode", wraps=cv2.imdecode) as decode:
        response = stand_in.client.post("/v1/predict", content=frame("day"), headers={"Accept": "image/png"})
    assert (response.content[:4], decode.call_count) == (b"\x89PNG", 1)


def test_frames_beyond_the_room_for_pixels_wait_undecoded(stand_in):
    before = len(stand_in.calls)
    with mock.patch("cl_ray.serving.router.MOST_DECODED_PIXELS", 30_000), ThreadPoolExecutor(2) as pool:
        pool.submit(stand_in.client.post, "/v1/predict?confidence=1", content=frame("day"))
        until(lambda: len(stand_in.calls) > before)
        threading.Event().wait(1)
        second = pool.submit(stand_in.client.post, "/v1/predict", content=frame("day"))
        assert second.result().status_code == 200 and stand_in.calls[before].cancelled


def places(page, selector):
    return [one.bounding_box() for one in page.locator(selector).all()]


def overlap(a, b):
    return all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in (("x", "width"), ("y", "height")))


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_draws_boxes_with_captions_that_can_be_read(stand_in, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(stand_in.url)
    choose(page, frame("day"))
    expect(page.locator("#legend li")).to_have_text(["bus9", f"{MARKUP}1", "car1"])
    assert (page.locator("img").count(), page.title()) == (0, "cl-ray")
    assert page.evaluate("document.documentElement.scrollWidth") == width

    car, stage = page.locator(".box").nth(1), page.locator("#stage").bounding_box()
    expect(car).to_have_css("border-color", "rgb({}, {}, {})".format(*palette(["car"])[0]))
    drawn, scale = car.bounding_box(), stage["width"] / 160
    corner_and_size = drawn["x"] - stage["x"], drawn["y"] - stage["y"], drawn["width"], drawn["height"]
    assert corner_and_size == pytest.approx(np.array([20, 60, 40, 40]) * scale, abs=1)

    expect(page.locator(".caption").first).to_have_text(f"{MARKUP} 0.90")
    expect(page.locator(".caption").first).to_have_css("font-size", "12px")
    captions = places(page, ".caption:visible")
    assert 3 <= len(captions) < len(FOUND)
    assert not any(overlap(a, b) for a, b in itertools.combinations(captions, 2))
    assert all(
        stage["x"] <= one["x"] and one["x"] + one["width"] <= stage["x"] + stage["width"] + 1 for one in captions
    )

    page.locator("#detections button").last.click()
    page.mouse.move(0, 0)
    expect(page.locator(".caption.active:visible")).to_have_text("bus 0.32")
    expect(page.locator(".box").last).to_have_class("box active")

    page.click("#enlarge")
    assert page.locator("#large #stage").bounding_box()["width"] == 1280
    expect(page.locator(".box.active")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(page.locator("#drop #stage")).to_be_visible()


@pytest.mark.parametrize("kind", ["WEBP", "TIFF"])
def test_the_page_shows_the_image_as_the_server_saw_it(stand_in, page, kind):
    left_is_white = Image.fromarray(np.repeat(np.uint8([[255, 0]] * 64), 64, axis=1)).convert("RGB")
    page.goto(stand_in.url)
    choose(page, encode(left_is_white, kind, exif=TURNED))
    expect(page.locator("#details")).to_contain_text("64\N{MULTIPLICATION SIGN}128")
    top, bottom = (page.evaluate(f"picture.getContext('2d').getImageData(500, {y}, 1, 1).data[0]") for y in (99, 1100))
    assert top > 240 and bottom < 15


def test_the_page_explains_failures_and_sends_the_same_file_again(stand_in, page, tmp_path):
    (path := tmp_path / "frame.png").write_bytes(frame("day"))
    page.goto(stand_in.url)
    for fail, explanation in (
        (lambda route: route.abort(), "cannot be reached"),
        (lambda route: route.fulfill(status=404, body="Path not found"), "shutting down"),
    ):
        page.route("**/v1/predict*", fail, times=1)
        page.set_input_files("#file", path)
        expect(page.locator("#error")).to_contain_text(explanation)
        expect(page.locator("#file")).to_have_value("")
    page.set_input_files("#file", path)
    expect(page.locator("#domain")).to_have_text("day")
    choose(page, b"hello\n")
    expect(page.locator("#error")).to_contain_text("not an image")
    expect(page.locator("#error")).not_to_contain_text("hello")
