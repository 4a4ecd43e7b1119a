"""Graphs that are traced and compiled once, and then come from the node's cache without torch."""

import functools
import hashlib
import io
import json
import logging
import re
import threading
import weakref
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cl_ray.graphs.runtimes import CompiledGraph, GraphPart, Runtime
from cl_ray.graphs.traced import GraphError, Traced
from cl_ray.io.cache import DiskCache

if TYPE_CHECKING:
    from cl_ray.graphs.tracing import GraphFolder

CACHE = DiskCache("graphs")
_SHARED = re.compile(r"[0-9a-f]{12}")
_open: weakref.WeakValueDictionary[tuple[Runtime, str], CompiledGraph] = weakref.WeakValueDictionary()
_opening = threading.RLock()

logger = logging.getLogger(__name__)


class Compiled(NamedTuple):
    description: Any
    """What `write` returned, as JSON."""
    graphs: dict[str, CompiledGraph]

    def run(self, file: str, image: np.ndarray | None = None, **inputs: np.ndarray) -> list[np.ndarray]:
        return self.graphs[file](image, **inputs)


def compile_graphs(key: str, write: Callable[["GraphFolder"], Any], runtime: Runtime | None) -> Compiled | None:
    """The graphs that `write` writes, ready to run. It is called only if the cache lacks some of them.

    Args:
        key: Covers all that decides the graphs, beside the code and the runtime.
        write: Writes any number of graphs, and says in JSON how they are used.
        runtime: From `choose_runtime`.

    Returns:
        None if the networks are to run on torch.
    """
    if runtime is None:
        return None
    with _opening:
        try:
            return _Entries(runtime, key).read() or _Entries(runtime, key).build(write)
        except GraphError as error:
            if runtime.required:
                raise GraphError(f"{error}. So {runtime.name} cannot run it: leave the back end at auto.") from error
            logger.info("Running on torch: %s", error)
            return None


def compile_graph(file: str, write: Callable[["GraphFolder"], object], runtime: Runtime | None) -> CompiledGraph | None:
    """`compile_graphs` for one graph, whose name holds the digest of its weights. Experts that write it share it.

    Example:
        >>> file = f"backbones/{weights[:12]}.onnx"
        >>> run = compile_graph(file, lambda graphs: graphs.write(file, build, free_sizes(14), OUTPUTS), runtime)
        >>> (features,) = run(image)
    """
    compiled = compile_graphs(file, write, runtime)
    return compiled.graphs[file] if compiled else None


class _Entries:
    """The cache's entries for one key: an index, and one for each graph."""

    def __init__(self, runtime: Runtime, key: str) -> None:
        self.runtime, self.key = runtime, key
        self.context = [_code_version(), *runtime.identity()]
        self.graphs: dict[str, CompiledGraph] = {}

    def read(self) -> Compiled | None:
        if not (entry := _read(self._index_key())):
            return None
        index, _ = entry
        if "failure" in index:
            raise GraphError(index["failure"])
        return Compiled(index["description"], self.graphs) if all(map(self.holds, index["files"])) else None

    def build(self, write: Callable[["GraphFolder"], Any]) -> Compiled:
        from cl_ray.graphs.tracing import GraphFolder

        try:
            description = json.loads(json.dumps(write(GraphFolder(self))))
        except GraphError as error:
            _write(self._index_key(), {"failure": str(error)})  # Finding that out again would take seconds.
            raise
        _write(self._index_key(), {"description": description, "files": list(self.graphs)})
        return Compiled(description, self.graphs)

    def holds(self, file: str) -> bool:
        key = self._graph_key(file)
        if (graph := _open.get((self.runtime, key))) is None and (entry := _read(key)):
            header, contents = entry
            stages = [GraphPart(**stage, content=each) for stage, each in zip(header["stages"], contents, strict=True)]
            graph = CompiledGraph(self.runtime.for_graph(header["fp32"]), stages, header["outputs"])
        if graph is not None:
            self.graphs[file] = _open[self.runtime, key] = graph
        return graph is not None

    def keep(self, file: str, traced: Traced) -> None:
        key = self._graph_key(file)
        stages, graph = self.runtime.for_graph(traced.fp32).compile(traced)
        described = [{"precision": stage.precision, "outputs": stage.outputs} for stage in stages]
        _write(
            key,
            {"fp32": traced.fp32, "outputs": graph.outputs, "stages": described},
            [stage.content for stage in stages],
        )
        self.graphs[file] = _open[self.runtime, key] = graph

    def _index_key(self) -> str:
        return json.dumps([*self.context, "index", self.key])

    def _graph_key(self, file: str) -> str:
        return json.dumps([*self.context, "graph", file, None if _SHARED.search(file) else self.key])


def _write(key: str, header: Any, contents: Sequence[bytes] = ()) -> None:
    with zipfile.ZipFile(entry := io.BytesIO(), "w") as archive:
        for number, content in enumerate([json.dumps(header).encode(), *contents]):
            archive.writestr(str(number), content)
    CACHE.put(key, entry.getvalue())


def _read(key: str) -> tuple[Any, list[bytes]] | None:
    """A zip file has checksums, so an entry that the disk has damaged is a miss."""
    if entry := CACHE.get(key):
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(entry)) as archive:  # Its errors have no common class.
            header, *contents = (archive.read(str(number)) for number in range(len(archive.namelist())))
            return json.loads(header), contents
    return None


@functools.cache
def _code_version() -> str:
    """Of the code that builds graphs, so that no upgrade or edit meets a graph from before it."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(path for layer in ("core", "graphs", "models") for path in (package / layer).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
