"""Discovery of new conditions."""

import os

from cl_ray.store import StoreLocation
from cl_ray.tasks.footage.discover import Discovery, DiscoveryRun


def discover(
    store: StoreLocation,
    source: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    most: int | None = None,
    every: float | None = None,
    prelabel: str | None = None,
) -> Discovery:
    """Find the conditions in unlabelled footage that a store has not learned, and choose frames of each to label.

    Args:
        store: The store's folder or URI.
        source: A video, or a folder, zip file or URI of images and videos.
        out: An empty folder or URI for frames.parquet, report.html and a folder for each group.
        most: The frames to label for each group. Default: 5 for segmentation, and 50 for detection.
        every: Look at one frame of a video in this many seconds, or with 0 at all. Default: about 3,600 frames in all.
        prelabel: "cvat" or "label-studio", to add the store's own masks or boxes in that tool's format.

    Returns:
        The `groups`, largest first, each with its `frames`, `nearest` domain, time `ranges` and frames `to_label`.

    Example:
        >>> found = cl_ray.discover("runs/roads", "drives", out="found", prelabel="cvat")
        >>> [(group.name, group.frames) for group in found.groups]
        [('group-1', 412), ('group-2', 96)]
    """
    run = DiscoveryRun(store, source, out, most=most, every=every, prelabel=prelabel)
    return run.execute(run.scan_here())
