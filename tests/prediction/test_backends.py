"""Whole stores on the compiled back end, against torch."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cl_ray
from cl_ray.core.hardware import CPU
from cl_ray.core.resizing import best_classes, fit_area
from cl_ray.data.scenes import CLASSES
from cl_ray.graphs.compiled import compile_graphs
from cl_ray.graphs.runtimes import choose_runtime
from cl_ray.inference.experts import CompiledExpert
from cl_ray.inference.warming import compile_ahead
from cl_ray.store.objects import TENSORS
from tests.prediction.footage import rows, scene
from tests.stores import domains, learn_here

SIZES = ((160, 128), (97, 211), (2101, 700))
HEAVY_IMPORTS = """
import atexit, sys, cl_ray.cli
heavy = "torch", "ray", "pandas", "openvino_telemetry"
atexit.register(lambda: print([m for m in heavy if sys.modules.get(m)], file=sys.stderr))
cl_ray.cli.main()
"""


@pytest.fixture(autouse=True)
def default_backend(monkeypatch):
    monkeypatch.delenv("CL_RAY_BACKEND")


def load(store, **options):
    return cl_ray.load(store, device="cpu", **options)


def test_masks_and_domains_are_the_same_as_on_torch(segmentation_store):
    compiled, on_torch = load(segmentation_store), load(segmentation_store, precision="fp32", backend="torch")
    assert isinstance(compiled.expert("day"), CompiledExpert)
    # A sliver shows nothing, so its classes tie, and only the same precision gives the same ones.
    exact = load(segmentation_store, precision="fp32")
    for frame in (cv2.resize(scene("day", 5), size) for size in (*SIZES, (1, 1), (3000, 2))):
        compiled = compiled if min(frame.shape[:2]) > 2 else exact
        route, expected = compiled.route(frame), on_torch.route(frame)
        assert (route.domain, route.unknown) == (expected.domain, expected.unknown)
        assert route.scores == pytest.approx(expected.scores, rel=1e-2)
        ours, theirs = (model.predict(frame, domain="day").mask for model in (compiled, on_torch))
        assert ours.dtype == theirs.dtype and np.mean(ours == theirs) >= 0.995


def test_boxes_are_the_same_as_on_torch(detection_store, box_scenes):
    images = sorted((box_scenes / "shuttle/images/val").iterdir())
    ours, theirs = (
        [
            found
            for each in load(detection_store, precision="fp32", backend=backend).predict(images, domain="day")
            for found in each.detections
        ]
        for backend in ("auto", "torch")
    )
    assert "shuttle" in {found.label for found in ours}
    assert [found.label for found in ours] == [found.label for found in theirs]
    np.testing.assert_allclose([(*d.box, d.score) for d in ours], [(*d.box, d.score) for d in theirs], atol=0.05)


def test_a_warm_cache_needs_no_torch_and_gives_the_same_bits(store, photos, out, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    compile_ahead(store, ["day"])
    command = [sys.executable, "-c", HEAVY_IMPORTS, "predict", store, photos / "day9.png", "--out", out, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr.splitlines()[-1] == "[]" and json.loads(done.stdout)["domains"] == {"day": 1}
    expected = load(store).predict(photos / "day9.png")
    assert np.array_equal(cv2.imread(rows(out)[0]["mask"], cv2.IMREAD_UNCHANGED), expected.mask)


def test_domains_on_one_backbone_share_its_graph(tmp_path, scenes):
    expert = {"encoder": "test_vit", "pretrained": False}
    config = {"classes": CLASSES, "expert": expert, "train": {"steps": 2}, "domains": domains(scenes, "day", "night")}
    learn_here({"store": tmp_path, **config})
    compiled, on_torch = load(tmp_path, precision="fp32"), load(tmp_path, precision="fp32", backend="torch")
    day, night = (compiled.expert(domain).compiled for domain in ("day", "night"))
    assert day.graphs[backbone := day.description["segmenter"]["backbone"]] is night.graphs[backbone]
    for frame in (cv2.resize(scene("day", 5), size) for size in (*SIZES, (1, 1))):
        ours, theirs = (model.predict(frame, domain="night").mask for model in (compiled, on_torch))
        assert np.mean(ours == theirs) >= 0.999


def test_a_warm_cache_does_not_hide_a_damaged_store(store):
    model = load(store)
    model.expert("day")
    with open(model.store.objects.location(model.domains["day"].networks[0].weights, TENSORS), "ab") as weights:
        weights.write(b"!")
    with pytest.raises(cl_ray.ClRayError, match="is corrupted"):
        load(store).expert("day")


class OnlyOneSize(torch.nn.Module):
    def forward(self, image):
        return image[..., 0] * 0 + 99, image.float()


def test_a_frame_that_a_graph_cannot_take_runs_on_torch(segmentation_store):
    def write(graphs):
        file = graphs.write("expert.onnx", OnlyOneSize(), [(160, 128)], {"mask": (), "logits": ()})
        return {"classes": [], "segmenter": {"file": file, "long_side": None}}

    on_torch, frames = load(segmentation_store, backend="torch").expert("day"), [scene("day", 5, s) for s in SIZES[:2]]
    fits, odd = CompiledExpert(compile_graphs("one size", write, choose_runtime(CPU)), lambda: on_torch).predict(frames)
    assert (fits == 99).all() and np.array_equal(odd, on_torch.predict(frames[1:])[0])


sides = st.integers(1, 40)


@given(st.integers(1, 20), st.tuples(sides, sides), st.tuples(st.integers(1, 150), st.integers(1, 150)))
def test_interpolating_the_borders_alone_gives_the_same_mask(classes, cells, size):
    logits = np.random.default_rng(0).standard_normal((classes, *cells), np.float32).cumsum(1).cumsum(2)
    enlarged = torch.nn.functional.interpolate(torch.tensor(logits)[None], size[::-1], mode="bilinear")[0].numpy()
    chosen = np.take_along_axis(enlarged, best_classes(logits, size)[None], 0)[0]
    np.testing.assert_allclose(chosen, enlarged.max(0), atol=1e-3)


@given(st.integers(1, 65_500), st.integers(1, 65_500))
def test_fitting_an_area_only_ever_shrinks(width, height):
    fitted = fit_area((width, height), 9_000_000)
    if width * height <= 9_000_000:
        assert fitted == (width, height)
    else:
        assert fitted[0] * fitted[1] == pytest.approx(9_000_000, rel=0.01)
