"""Footage turned into distinct frames to label."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from cl_ray.core.errors import ClRayError, DataError
from cl_ray.data.frames import Frame
from cl_ray.data.tree import is_image
from cl_ray.data.video import choose_stills, list_sources
from cl_ray.inference.stopping import until_stopped
from cl_ray.io import files
from cl_ray.io.writing import save
from cl_ray.store import StoreLocation
from cl_ray.tasks.predict.inputs import output_names


@dataclass
class Sampled:
    seen: int = 0
    """Frames looked at."""
    frames: list[str] = field(default_factory=list)
    """The files written."""
    errors: list[str] = field(default_factory=list)


def sample(
    source: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    store: StoreLocation | None = None,
    unknown: bool = False,
    most: int = 200,
    every: float = 0,
    seconds: float | None = None,
) -> Sampled:
    """Turn footage into distinct frames to label.

    Args:
        source: A video, a folder, a zip file, a URI or a stream's URL.
        out: An empty folder for the frames.
        store: The store whose router says which frames are unknown.
        unknown: Keep only the frames that are unlike every domain of `store`.
        most: The most frames to write. They are spread over the source.
        every: Look at one frame of a video in this many seconds.
        seconds: Stop each video after this long.

    Returns:
        The files written, the number of frames seen, and any errors.

    Example:
        >>> cl_ray.sample("drive.mp4", out="to-label", most=20).frames
    """
    if unknown != (store is not None):
        raise ClRayError("--unknown and --store go together: the store's router says which frames are unknown.")
    if most < 1 or every < 0 or (seconds is not None and seconds <= 0):
        raise ClRayError("--most and --seconds must be above 0, and --every cannot be negative.")
    folder, sources, sampled = files.locate(out), list_sources(source), Sampled()
    if files.exists(folder) and (files.is_file(folder) or files.walk(folder)):
        raise ClRayError(
            f"{folder} is not an empty folder, and its frames may have been labelled. Choose another --out."
        )
    model = None
    if store is not None:
        from cl_ray.inference.model import Model

        model = Model(store)
        if model.routing.router is None:
            raise ClRayError(f"{model.store} has learned no domain from frames, so it cannot tell what is unknown.")

    def read(group: list[str]) -> Iterator[Frame]:
        for location in group:
            try:
                for frame in until_stopped(location, every, seconds):
                    sampled.seen += 1
                    if model is None or model.route(frame.pixels).unknown:
                        yield frame
            except DataError as error:
                sampled.errors.append(str(error))

    stills = choose_stills(sources, most, read)
    if not sampled.seen:
        raise DataError(sampled.errors[0])
    names = dict(zip(sources, output_names(files.locate(source), sources), strict=True))
    for still in stills:
        name = names[still.source]
        if isinstance(still.image, bytes):
            name, content = f"{name}/{posixpath.basename(name)}-{still.number:06d}.jpg", still.image
        else:
            path = still.image if is_image(still.image) else still.image.partition("?")[0]
            name, content = name + posixpath.splitext(path)[1], files.read_bytes(still.image)
        save(f"{folder}/{name}", content)
        sampled.frames.append(f"{folder}/{name}")
    return sampled
