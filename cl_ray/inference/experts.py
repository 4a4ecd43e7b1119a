"""Opening a domain's expert to predict with: as compiled graphs, or on torch."""

import functools
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from cl_ray.core.boxes import LIMITS
from cl_ray.core.hardware import CPU, Hardware
from cl_ray.core.results import Answer
from cl_ray.graphs.compiled import Compiled, compile_graphs
from cl_ray.graphs.runtimes import Runtime
from cl_ray.graphs.traced import GraphError
from cl_ray.inference.runner.experts import answer
from cl_ray.models.base import Expert, Json
from cl_ray.models.kinds import added_to, kind_of, load_expert
from cl_ray.store import Network, Objects, Version
from cl_ray.store.records import digest_of

if TYPE_CHECKING:
    from cl_ray.graphs.tracing import GraphFolder

logger = logging.getLogger(__name__)


class CompiledExpert:
    """An export's runner, over graphs from the cache."""

    def __init__(self, compiled: Compiled, load: Callable[[], Expert]) -> None:
        """`load` gives the same expert on torch."""
        self.compiled, self.classes = compiled, tuple(compiled.description["classes"])
        self._on_torch = functools.cache(load)

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[Answer]:
        return [self._answer(frame, confidence) for frame in frames]

    def _answer(self, frame: np.ndarray, confidence: float | None) -> Answer:
        try:
            return answer(self.compiled.run, self.compiled.description, LIMITS, frame, confidence)
        except GraphError as error:  # A graph is checked at one size, and a network may branch on another.
            logger.info("Running a frame of the shape %s on torch: %s", frame.shape, error)
            return self._on_torch().predict([frame], confidence)[0]


def open_expert(
    domain: Version, classes: Sequence[Version], objects: Objects, hardware: Hardware, runtime: Runtime | None = None
) -> Expert:
    """The domain's expert, with those of the store's new `classes` that join it. Without a `runtime`, on torch."""
    network = domain.networks[0]
    added = added_to(network, classes)
    load = functools.partial(load_expert, network, objects, hardware, added)
    if runtime is None or not (runtime.required or kind_of(network).compiles_by_default(network)):
        return load()
    key = digest_of([each.model_dump(mode="json") for each in (network, *added)])
    with ThreadPoolExecutor(1) as pool:
        verified = pool.map(functools.partial(_verify, objects=objects), (network, *added))
        compiled = compile_graphs(
            key, lambda graphs: write_expert(network, classes, objects, graphs, "expert"), runtime
        )
        list(verified)
    return CompiledExpert(compiled, load) if compiled else load()


def write_expert(
    network: Network, classes: Sequence[Version], objects: Objects, graphs: "GraphFolder", name: str
) -> Json:
    """Write an expert's graphs, and say how the runner uses them."""
    kind, added = kind_of(network), added_to(network, classes)
    expert = load_expert(network, objects, CPU.in_fp32(), added)
    if added and kind.new_classes:
        return {"classes": expert.classes, **kind.new_classes.export(expert, kind, graphs, name)}
    return {"classes": expert.classes, **kind.export(expert, graphs, name)}


def _verify(network: Network, objects: Objects) -> None:
    """Cached graphs need no weights, but a damaged store must not look whole on one machine and fail on the next."""
    shared = network.base.tensor_files if network.base else set()
    for digest in network.tensor_files - shared:
        objects.get(digest)
    for digest in shared:
        _verify_once(objects.folder, digest)


@functools.cache
def _verify_once(folder: str, digest: str) -> None:
    Objects(folder).get(digest)
