"""Footage turned into distinct frames to label."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from cl_ray.core.errors import ClRayError, DataError, redact
from cl_ray.data import read_image
from cl_ray.data.frames import Frame
from cl_ray.data.video import Still, choose_stills, list_footage
from cl_ray.inference.model import Model
from cl_ray.inference.stopping import until_stopped
from cl_ray.io import files
from cl_ray.store import StoreLocation
from cl_ray.tasks.footage.choosing import choice_helps, most_doubted, shortlists
from cl_ray.tasks.footage.folders import Chosen, require_empty, write_as_found, write_for_tools
from cl_ray.tasks.footage.prelabels import instructions, require_tool
from cl_ray.tasks.footage.scanning import Scanner, require_router
from cl_ray.tasks.predict.inputs import output_names

POOL = 200
"""The distinct frames from which a store chooses a few."""


@dataclass
class Sampled:
    seen: int = 0
    """Frames looked at."""
    frames: list[str] = field(default_factory=list)
    """The files written."""
    errors: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    """Files of the source that were not read, by the reason."""
    instructions: str | None = None
    """How to import the pre-labels."""


def sample(
    source: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    store: StoreLocation | None = None,
    unknown: bool = False,
    prelabel: str | None = None,
    most: int = 200,
    every: float = 0,
    seconds: float | None = None,
) -> Sampled:
    """Turn footage into distinct frames to label.

    Args:
        source: A video, a folder, a zip file, a URI or a stream's URL.
        out: An empty folder for the frames, and for manifest.csv, which says where each came from.
        store: A store. If up to 20 frames are wanted for segmentation, it chooses varied ones that it doubts.
        unknown: Keep only the frames that are unlike every domain of `store`.
        prelabel: "cvat" or "label-studio", to add the masks or boxes of `store` in that tool's format.
        most: The most frames to write. They are spread over the source.
        every: Look at one frame of a video in this many seconds.
        seconds: Stop each video after this long.

    Returns:
        The files written, the number of frames seen, the files left out, and any errors.

    Example:
        >>> cl_ray.sample("drive.mp4", out="to-label", most=20).frames
    """
    if store is None and (unknown or prelabel):
        option = "--unknown" if unknown else "--prelabel"
        raise ClRayError(f"{option} and --store go together: it is the store that looks at the frames.")
    if most < 1 or every < 0 or (seconds is not None and seconds <= 0):
        raise ClRayError("--most and --seconds must be above 0, and --every cannot be negative.")
    require_tool(prelabel)
    folder, footage = files.locate(out), list_footage(source)
    require_empty(folder)
    sampled = Sampled(left_out=footage.counts)
    model = None if store is None else Model(store)
    if model and unknown:
        require_router(model.store)

    def read(group: list[str]) -> Iterator[Frame]:
        for location in group:
            try:
                for frame in until_stopped(location, every, seconds):
                    sampled.seen += 1
                    if not (model and unknown) or model.route(frame.pixels).unknown:
                        yield frame
            except DataError as error:
                sampled.errors.append(str(error))

    if model and choice_helps(model.task, most):
        stills = _worth_labelling(model, choose_stills(footage.sources, POOL, read), most)
    else:
        stills = choose_stills(footage.sources, most, read)
    if not sampled.seen:
        raise DataError(sampled.errors[0])

    names = dict(zip(footage.sources, output_names(files.locate(source), footage.sources), strict=True))
    chosen = [Chosen(still.source, still.number, still.time, still.image, names[still.source]) for still in stills]
    if model and prelabel and chosen:
        sampled.frames = write_for_tools(folder, folder, chosen, model, prelabel)
        sampled.instructions = instructions(prelabel, model.task, redact(folder), redact(folder))
    else:
        sampled.frames = write_as_found(folder, chosen)
    return sampled


def _worth_labelling(model: Model, pool: list[Still], most: int) -> list[Still]:
    if len(pool) <= most:
        return pool
    scanner = Scanner(model.store)
    features = np.stack([scanner.features(read_image(still.image)) for still in pool])
    rivals = shortlists(features, most, model.task)
    winners = [rows[most_doubted(model, [pool[row].image for row in rows])] for rows in rivals]
    return [pool[row] for row in sorted(winners)]
