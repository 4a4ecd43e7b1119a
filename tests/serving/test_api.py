import io
import socket
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from PIL import Image

import cl_ray
from cl_ray.data.scenes import generate_scene
from tests.serving.helpers import KEY, TURNED, encode, frame, live, mask_of, metric, until

SCENE = Image.fromarray(generate_scene("day", 7).image)


def claiming(width, height):
    """A small PNG whose header claims another size."""
    png = bytearray(encode(SCENE))
    png[16:24] = struct.pack(">II", width, height)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


@pytest.fixture(scope="module")
def model(server):
    return cl_ray.load(server.store)


@pytest.mark.parametrize("condition", ["day", "night", "rain"])
def test_http_answers_as_python_does(server, model, condition):
    answer = server.client.post("/v1/predict", content=frame(condition)).json()
    expected = model.predict(frame(condition))
    assert (answer["domain"], answer["unknown"]) == (expected.domain, expected.unknown)
    assert (answer["version"], tuple(answer["classes"])) == (expected.version, expected.classes)
    assert answer["scores"] == pytest.approx(expected.scores, rel=1e-3)
    assert (mask_of(answer) == expected.mask).mean() >= 0.995


def test_a_form_and_a_png_answer(server):
    answer = server.client.post("/v1/predict", files={"file": frame("night")}).json()
    png = server.client.post("/v1/predict", content=frame("night"), headers={"Accept": "image/png"})
    assert (png.headers["x-domain"], png.headers["x-version"]) == ("night", answer["version"])
    assert np.array_equal(Image.open(io.BytesIO(png.content)), mask_of(answer))


def test_a_forced_domain_skips_the_router(server, model):
    answer = server.client.post("/v1/predict?domain=night", content=frame("day")).json()
    assert (answer["domain"], answer["scores"]) == ("night", {})
    assert (mask_of(answer) == model.predict(frame("day"), domain="night").mask).mean() >= 0.995


def test_a_camera_is_as_steady_over_two_routers_as_in_python(server, model):
    frames = [frame(name, seed) for seed, name in enumerate(["day"] * 2 + ["night", "day"] * 5 + ["night"] * 8)]
    answers = [server.client.post("/v1/predict?camera=north", content=one).json()["domain"] for one in frames]
    assert answers == [route.domain for route in model.route(frames, camera="north")]
    assert answers[:12] == ["day"] * 12 and answers[-1] == "night"


@pytest.mark.parametrize(
    ("image", "size"),
    [
        pytest.param(encode(SCENE.convert("L")), (160, 128), id="grey"),
        pytest.param(encode(SCENE.convert("RGBA")), (160, 128), id="rgba"),
        pytest.param(encode(SCENE.convert("CMYK"), "JPEG"), (160, 128), id="cmyk"),
        pytest.param(encode(np.array(SCENE.convert("L"), np.uint16) * 257), (160, 128), id="16-bit"),
        pytest.param(encode(SCENE, "JPEG", exif=TURNED), (128, 160), id="exif"),
        pytest.param(encode(SCENE, "WEBP"), (160, 128), id="webp"),
        pytest.param(encode(SCENE.resize((333, 77))), (333, 77), id="odd"),
        pytest.param(encode(SCENE.resize((1, 1))), (1, 1), id="pixel"),
        pytest.param(encode(SCENE.resize((1, 60_000))), (1, 60_000), id="thread"),
    ],
)
def test_every_kind_of_image_is_answered_at_its_own_size(server, image, size):
    answer = server.client.post("/v1/predict", content=image).json()
    assert mask_of(answer).shape[::-1] == (answer["width"], answer["height"]) == size


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"content": b""}, 400, "empty"),
        ({"content": encode(SCENE)[:2000]}, 400, "truncated"),
        ({"content": encode(SCENE, "JPEG")[:1500]}, 400, "truncated"),
        ({"content": encode(SCENE)[:2000], "params": {"domain": "day"}}, 400, "truncated"),
        ({"content": __file__}, 400, "not an image"),
        ({"files": {"file": (None, __file__)}}, 400, "no file in the field"),
        ({"files": {"picture": encode(SCENE)}}, 400, "no file in the field"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}, 400, "multipart"),
        ({"content": bytes(2_000_001)}, 413, "2,000,000 bytes"),
        ({"content": [bytes(500_000)] * 5}, 413, "2,000,000 bytes"),
        ({"content": claiming(60_000, 60_000)}, 413, "60000x60000"),
        ({"content": claiming(2001, 2000)}, 413, "4,000,000 pixels"),
        ({"content": encode(Image.new("RGB", (1, 1_100_000)))}, 413, "1x1100000"),
        ({"content": encode(SCENE), "params": {"domain": "nigth"}}, 404, "Did you mean night?"),
        ({"content": encode(SCENE), "params": {"confidence": 2}}, 422, "confidence"),
        ({"content": encode(SCENE), "params": {"domian": "day"}}, 422, "domian"),
    ],
)
def test_bad_requests_are_refused_with_the_cause(server, sent, status, cause):
    response = server.client.post("/v1/predict", **sent)
    assert (response.status_code, cause in response.text) == (status, True), response.text


def test_a_bad_image_does_not_fail_its_batch(server, model):
    images = [frame("day", seed)[: 2000 if seed % 3 == 0 else None] for seed in range(9)]
    with ThreadPoolExecutor(9) as pool:
        responses = list(pool.map(lambda one: server.client.post("/v1/predict?domain=day", content=one), images))
    assert [response.status_code for response in responses] == [400, 200, 200] * 3
    for image, response in zip(images, responses, strict=True):
        if response.is_success:
            assert (mask_of(response.json()) == model.predict(image, domain="day").mask).mean() >= 0.995


@pytest.mark.parametrize("path", ["/v1/predict", "/v1/domains", "/metrics"])
def test_the_key_is_needed(server, path):
    def status(headers):
        method = "POST" if path == "/v1/predict" else "GET"
        return httpx.request(
            method, server.url + path, content=frame("day"), headers=headers, timeout=300, trust_env=False
        ).status_code

    assert [status({}), status({"Authorization": "Bearer wrong"}), status({"X-API-Key": KEY})] == [401, 401, 200]


def test_stalled_uploads_keep_no_one_out_and_clients_that_leave_free_their_places(server):
    head = f"POST /v1/predict HTTP/1.1\r\nHost: x\r\nX-API-Key: {KEY}\r\nContent-Length: 9999\r\n\r\nhalf".encode()
    with ExitStack() as stack:
        for _ in range(20):  # More in all than both routers have places of any kind.
            for _ in range(4):
                stack.enter_context(socket.create_connection(server.address)).sendall(head)
            assert server.client.post("/v1/predict", content=frame("day")).status_code == 200
        assert server.client.get("/healthz").status_code == 200
    until(lambda: metric(server.client, "cl_ray_requests_total", status="499") >= 12)


def test_metrics_count_for_both_routers_and_unknown_frames_are_sampled(server, model):
    frames = [frame("fog", seed) for seed in range(12)]
    routes = model.route(frames)
    before = metric(server.client, "cl_ray_unknown_frames_total")
    for one in frames:
        server.client.post("/v1/predict", content=one).raise_for_status()
    assert all(route.unknown for route in routes)
    until(lambda: metric(server.client, "cl_ray_unknown_frames_total") >= before + 12)
    domain = routes[0].domain
    assert metric(server.client, "cl_ray_unknown_share", domain=domain) > 0
    assert metric(server.client, "cl_ray_request_seconds_count", domain=domain) > 0
    assert metric(server.client, "cl_ray_replicas", domain=domain) >= 1
    assert 1 <= len(until(lambda: list(server.unknown.glob("*.png")))) <= 3


def test_a_staged_domain_is_not_served(server):
    assert set(live(server.client)) == {"day", "night"}
