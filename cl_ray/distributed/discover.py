"""Discovery: the scan runs in this process when there is little footage, and through Ray Data when there is much."""

import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from cl_ray.config import Resources
from cl_ray.core.errors import ClRayError
from cl_ray.store import Store, StoreLocation
from cl_ray.tasks.footage.discover import Discovery, DiscoveryRun
from cl_ray.tasks.footage.scanning import SCHEMA, Scanner, Stride

if TYPE_CHECKING:
    from cl_ray.distributed.capacity import Share

LARGE = 4000
"""Frames. Fewer are scanned before Ray's workers would have caught up."""


def discover(
    store: StoreLocation,
    source: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    most: int | None = None,
    every: float | None = None,
    prelabel: str | None = None,
    address: str | None = None,
    ray: bool | None = None,
) -> Discovery:
    """Find the conditions in unlabelled footage that a store has not learned, and choose frames of each to label.

    Args:
        store: The store's folder or URI.
        source: A video, or a folder, zip file or URI of images and videos.
        out: An empty folder or URI for frames.parquet, report.html and a folder for each group.
        most: The frames to label for each group. Default: 5 for segmentation, and 50 for detection.
        every: Look at one frame of a video in this many seconds, or with 0 at all. Default: about 3,600 frames in all.
        prelabel: "cvat" or "label-studio", to add the store's own masks or boxes in that tool's format.
        address: A Ray cluster to run on.
        ray: Whether to use Ray Data. Default: for an `address` or a large input.

    Returns:
        The `groups`, largest first, each with its `frames`, `nearest` domain, time `ranges` and frames `to_label`.

    Example:
        >>> found = cl_ray.discover("runs/roads", "drives", out="found", prelabel="cvat")
        >>> [(group.name, group.frames) for group in found.groups]
        [('group-1', 412), ('group-2', 96)]
    """
    run = DiscoveryRun(store, source, out, most=most, every=every, prelabel=prelabel)
    large = len(run.chunks) > 1 and run.estimated_frames >= LARGE
    on_ray = bool(address or large) if ray is None else ray
    return run.execute(_scan_on_ray(run, address) if on_ray else run.scan_here())


class ScanActor:
    """Decodes and routes. Only a kilobyte of features for each frame goes back."""

    def __init__(self, store: str, stride: Stride, share: "Share") -> None:
        from cl_ray.distributed.worker import claim_hardware

        self.scanner, self.stride = Scanner(Store(store), claim_hardware(share)), stride

    def __call__(self, item: dict[str, Any]) -> Iterator[dict[str, bytes]]:
        for rows in self.scanner.scan(json.loads(item["chunk"]), self.stride):
            yield {"rows": rows.serialize().to_pybytes()}


def _scan_on_ray(run: DiscoveryRun, address: str | None) -> Iterator[pa.RecordBatch]:
    from cl_ray.distributed.nodes import provide
    from cl_ray.distributed.pools import actors_wanted, map_chunks
    from cl_ray.distributed.runtime import connect
    from cl_ray.distributed.visibility import require_shared

    with connect(address):
        from ray.exceptions import RayError

        asked = Resources(gpus=0)  # Decoding takes longer than the router does.
        capacity = provide(asked, 1, False)
        require_shared([run.store.location, run.footage.sources[0]], [])
        wanted = actors_wanted(capacity, len(run.chunks))
        share = capacity.share(asked, wanted)
        scanned = map_chunks(ScanActor, (str(run.store), run.stride, share), run.chunks, capacity, share, wanted)
        scanned.context.execution_options.preserve_order = True
        try:
            for item in scanned.iter_rows():
                yield pa.ipc.read_record_batch(item["rows"], SCHEMA)
        except RayError as error:
            raise ClRayError(f"A worker failed.\n{error}") from error
