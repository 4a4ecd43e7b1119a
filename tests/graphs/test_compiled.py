"""The cache of compiled graphs, on networks that are small enough to trace in a moment."""

import gc
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from cl_ray.core.errors import ClRayError
from cl_ray.core.hardware import CPU, Hardware
from cl_ray.graphs.compiled import compile_graph, compile_graphs
from cl_ray.graphs.last_layers import split_openvino
from cl_ray.graphs.runtimes import OnnxRuntime, OpenVino, choose_runtime, openvino_core
from cl_ray.graphs.traced import TOLERANCES
from cl_ray.graphs.tracing import GraphFolder, as_batch, free_sizes

OUTPUTS = {"scores": (None, "rows", "columns")}


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second, self.last = nn.Conv2d(3, 32, 3, padding=1), nn.Linear(32, 32), nn.Conv2d(32, 5, 1)

    def forward(self, image):
        hidden = self.first(as_batch(image) / 255).relu()
        hidden = self.second(hidden.permute(0, 2, 3, 1)).permute(0, 3, 1, 2).relu()
        return self.last(hidden)[0] + torch.arange(image.shape[1]) / 100


class OneSize(Small):
    def forward(self, image):
        return super().forward(image) * int(image.shape[0])


def picture(width=40, height=30, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def on_torch(image):
    return Small()(torch.from_numpy(image)).detach().numpy()


class Writer:
    """Counts how often its module is built."""

    def __init__(self, module=Small, fp32="none"):
        self.module, self.fp32, self.file, self.builds = module, fp32, f"{uuid.uuid4().hex}.onnx", 0

    def build(self):
        self.builds += 1
        return self.module()

    def __call__(self, graphs):
        return graphs.write(self.file, self.build, free_sizes(), OUTPUTS, fp32=self.fp32)

    def compile(self, runtime):
        gc.collect()  # A graph that nobody holds is closed, and must then come from the disk.
        return compile_graph(self.file, self, runtime)


@pytest.fixture(scope="module", params=["openvino", "onnxruntime"])
def runtime(request):
    return replace(choose_runtime(CPU.in_fp32(), request.param), required=False)


@pytest.fixture(scope="module")
def graph(runtime):
    return Writer().compile(runtime)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CL_RAY_CACHE_DIR", str(tmp_path))
    return tmp_path / "graphs"


@given(width=st.integers(1, 90), height=st.integers(1, 90))
def test_a_graph_answers_as_torch_does_at_any_size(graph, width, height):
    image = picture(width, height)
    image.flags.writeable = False
    np.testing.assert_allclose(graph(image)[0], on_torch(image.copy()), atol=1e-4)


def test_threads_get_their_own_answers(graph):
    images = [picture(20 + seed, seed=seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for image, (answer,) in zip(images, list(pool.map(graph, images)), strict=True):
            assert np.array_equal(answer, graph(image)[0])


def test_a_graph_is_built_once_and_gives_the_same_bits_from_the_cache(runtime):
    writer = Writer()
    first, second = (writer.compile(runtime)(picture())[0] for _ in range(2))
    assert writer.builds == 1 and np.array_equal(first, second)


@pytest.mark.parametrize("damage", ["flipped", "cut", "evicted"])
def test_a_damaged_entry_is_built_again(cache, damage):
    writer, runtime = Writer(), OnnxRuntime()
    (before,) = writer.compile(runtime)(picture())
    entry = max(cache.iterdir(), key=lambda path: path.stat().st_size)
    content, middle = entry.read_bytes(), entry.stat().st_size // 2
    entry.write_bytes(content[:middle] + (b"\xff" * 8 + content[middle + 8 :] if damage == "flipped" else b""))
    if damage == "evicted":
        entry.unlink()
    assert np.array_equal(writer.compile(runtime)(picture())[0], before) and writer.builds == 2


def test_it_works_without_a_cache(cache, monkeypatch, runtime):
    monkeypatch.setenv("CL_RAY_CACHE_BYTES", "0")
    assert Writer().compile(runtime)(picture())[0].shape == (5, 30, 40) and not cache.exists()


def test_a_file_that_is_named_by_a_digest_is_shared_and_no_other_is(runtime):
    shared, own = Writer(), Writer()
    own.file = "own.onnx"
    day, night = (compile_graphs(key, lambda graphs: [shared(graphs), own(graphs)], runtime) for key in "dn")
    assert (shared.builds, own.builds) == (1, 2)
    assert day.graphs[shared.file] is night.graphs[shared.file]


def test_named_inputs_in_place_of_an_image(runtime):
    module, file = nn.Conv2d(4, 2, 1), f"{uuid.uuid4().hex}.onnx"
    inputs = {"features": lambda size: (1, 4, size[1] // 14, size[0] // 14)}
    outputs = {"logits": (None, None, "rows", "columns")}
    run = compile_graph(
        file, lambda graphs: graphs.write(file, module, free_sizes(), outputs, with_image=False, inputs=inputs), runtime
    )
    features = torch.randn(1, 4, 3, 7)
    np.testing.assert_allclose(run(features=features.numpy())[0], module(features).detach(), atol=1e-5)


def test_a_graph_that_differs_from_torch_is_left_to_torch_and_not_tried_again(runtime):
    writer = Writer(OneSize)
    assert writer.compile(runtime) is None
    with pytest.raises(ClRayError, match=rf"scores differs from torch's. So {runtime.name} cannot run it"):
        writer.compile(replace(runtime, required=True))
    assert writer.builds == 1


@pytest.mark.parametrize(("fp32", "precisions"), [("all", ["fp32"]), ("last", ["bf16", "fp32"]), ("none", ["bf16"])])
def test_the_layers_that_stay_in_fp32(fp32, precisions):
    """A processor without bf16 runs each stage in fp32, which still shows that they fit together."""
    writer = Writer(fp32=fp32)
    for _ in range(2):
        graph = writer.compile(OpenVino("bf16"))
        assert graph.precisions == precisions
        np.testing.assert_allclose(graph(picture(333, 9))[0], on_torch(picture(333, 9)), atol=0.03)
        del graph


def test_the_tail_holds_the_last_layer_and_the_coordinates():
    class Keeper(list):
        holds = staticmethod(lambda file: False)

        def keep(self, file, traced):
            self.append(traced)

    Writer()(GraphFolder(kept := Keeper()))
    body, _, tail = split_openvino(openvino_core().read_model(kept[0].onnx))
    counts = [[node.get_type_name() for node in part.get_ops()] for part in (body, tail)]
    assert [[names.count(name) for name in ("Convolution", "MatMul", "Range")] for names in counts] == [
        [1, 1, 0],
        [1, 0, 1],
    ]


def test_a_format_that_fails_the_check_gives_way_to_fp32(monkeypatch):
    (loose,) = (graph := Writer().compile(OnnxRuntime("int8")))(picture())
    assert graph.precisions == ["int8"] and 1e-5 < np.abs(loose - on_torch(picture())).max() < 0.03
    monkeypatch.setitem(TOLERANCES, "int8", 1e-7)
    assert Writer().compile(OnnxRuntime("int8")).precisions == ["fp32"]


def test_choosing_a_back_end(monkeypatch):
    assert choose_runtime(CPU) is None  # The suite's CL_RAY_BACKEND.
    monkeypatch.delenv("CL_RAY_BACKEND")
    assert choose_runtime(CPU.in_fp32()).precision == "fp32"
    assert choose_runtime(Hardware("cuda:0")) is None and choose_runtime(CPU, "torch") is None
    with pytest.raises(ClRayError, match="Did you mean openvino"):
        choose_runtime(CPU, "openvin")
    with pytest.raises(ClRayError, match="runs on a CPU"):
        choose_runtime(Hardware("cuda:0"), "openvino")
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert choose_runtime(CPU).name == "onnxruntime"
    with pytest.raises(ClRayError, match="pip install openvino"):
        choose_runtime(CPU, "openvino")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert choose_runtime(CPU) is None
