"""The frozen backbone of a store, as experts run it in service and as jobs run it while they learn."""

import functools
import hashlib
import weakref
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from cl_ray.core.hardware import CPU, Hardware
from cl_ray.core.tensors import to_batch
from cl_ray.graphs.compiled import compile_graph
from cl_ray.graphs.runtimes import CompiledGraph, Runtime, choose_runtime
from cl_ray.graphs.tracing import GraphFolder, as_batch, free_sizes
from cl_ray.io.cache import DiskCache
from cl_ray.models.base import in_groups
from cl_ray.store import Network, Objects

_FEATURES = DiskCache("features")
_in_use: "weakref.WeakValueDictionary[tuple[str, str, Hardware], Backbone]" = weakref.WeakValueDictionary()


def shared_backbone(base: Network, objects: Objects, hardware: Hardware) -> "Backbone":
    """All the experts of a process share one copy."""
    return _in_use.setdefault((objects.folder, base.weights, hardware), Backbone(base, objects, hardware))


class Backbone:
    """It is built when it is first needed, which is never if its graph or the frames' features are cached."""

    _graph: CompiledGraph | None = None

    def __init__(self, base: Network, objects: Objects, hardware: Hardware) -> None:
        self.base, self.objects, self.hardware = base, objects, hardware
        self.patch: int = base.architecture["patch"]
        self.graph_file = f"backbones/{base.weights[:12]}.onnx"

    def compile(self, runtime: Runtime) -> None:
        self._graph = self._graph or compile_graph(self.graph_file, self.write_graph, runtime)

    @torch.no_grad()
    def features(self, images: Sequence[np.ndarray]) -> list[Tensor]:
        """(rows, columns, width) for each image, whose sides are multiples of `patch`."""
        if images and self._graph:
            return [torch.tensor(self._graph(image)[0]) for image in images]

        def run(group: list[np.ndarray]) -> list[Tensor]:
            return list(self._transformer(to_batch(group).to(self.hardware.device)))

        # A CPU gains nothing from batches: they only push the tokens out of its cache.
        return in_groups(images, lambda image: id(image) if self.hardware.is_cpu else image.shape, run)

    def write_graph(self, graphs: GraphFolder) -> str:
        def build() -> nn.Module:
            return BackboneGraph(self._build(CPU.in_fp32()))

        outputs = {"features": ("rows", "columns", None)}
        return graphs.write(self.graph_file, build, free_sizes(self.patch), outputs, fp32="none")

    @functools.cached_property
    def _transformer(self) -> nn.Module:
        return self._build(self.hardware)

    def _build(self, hardware: Hardware) -> nn.Module:
        from cl_ray.models.shared.transformer import Transformer

        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            return Transformer(self.base, self.objects.get_tensors(self.base.weights), hardware)


class CachedBackbone(Backbone):
    """Keeps features on this node's disk, in fp16. Fresh ones are rounded too, so a result never shows which were."""

    def features(self, images: Sequence[np.ndarray]) -> list[Tensor]:
        keys = [self._key(image) for image in images]
        found = {key: content for key in keys if (content := _FEATURES.get(key))}
        missing = {key: image for key, image in zip(keys, images, strict=True) if key not in found}
        for key, features in zip(missing, super().features(list(missing.values())), strict=True):
            found[key] = features.half().cpu().numpy().tobytes()
            _FEATURES.put(key, found[key])
        return [self._decode(found[key], image) for key, image in zip(keys, images, strict=True)]

    @functools.cached_property
    def _graph(self) -> CompiledGraph | None:  # type: ignore[override]
        runtime = choose_runtime(self.hardware, threads=torch.get_num_threads())
        return compile_graph(self.graph_file, self.write_graph, runtime)

    def _key(self, image: np.ndarray) -> str:
        pixels = hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()
        return f"{self.base.weights} {self.hardware.device.type} {self.hardware.dtype} {image.shape} {pixels}"

    def _decode(self, content: bytes, image: np.ndarray) -> Tensor:
        features = torch.frombuffer(bytearray(content), dtype=torch.float16).to(self.hardware.device)
        return features.float().view(image.shape[0] // self.patch, image.shape[1] // self.patch, -1)


class BackboneGraph(nn.Module):
    def __init__(self, transformer: nn.Module) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, image: Tensor) -> Tensor:
        return self.transformer(as_batch(image))[0]
