"""What a prediction run is to do: its options, and its files, each with a name of its own and a fingerprint."""

import posixpath
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat

from cl_ray.config.base import Settings
from cl_ray.data.frames import is_stream, is_video
from cl_ray.data.tree import stem
from cl_ray.graphs.runtimes import Backend
from cl_ray.io import archives, cache, files
from cl_ray.store.records import digest_of

BYTES_PER_VIDEO_FRAME = 20_000
"""Roughly. It only decides whether Ray is worth starting."""


class PredictOptions(Settings):
    """All that decides a file's rows and outputs, beside the store and the file."""

    domain: str | None = None
    """Skip the router."""
    confidence: float | None = Field(None, ge=0, le=1)
    """Replaces the detectors' own thresholds."""
    precision: Literal["auto", "fp32"] = "auto"
    backend: Backend = "auto"
    staged: str | None = None
    """A domain or class whose staged version answers."""
    classes: str | tuple[str, ...] | None = None
    """Keep only the detections of these classes."""
    pictures: bool = False
    """Draw each image's answer on it."""
    video: bool = True
    """Write an annotated copy of each video."""
    track: bool = False
    """Give each object in a video an id."""
    tracker: Literal["bytetrack", "botsort", "ocsort"] = "bytetrack"
    every: NonNegativeFloat = 0
    """Take one frame of a video in this many seconds."""
    seconds: PositiveFloat | None = None
    """Stop each video after this long."""


class Input(NamedTuple):
    location: str
    name: str
    """A relative path without extension, for its outputs."""
    key: str
    """Changes with the file, the store and the options."""
    frames: int
    """An estimate."""


def plan_inputs(root: str, sources: list[str], context: Any) -> list[Input]:
    """`sources` are those of `root`, and `context` is whatever else decides their results."""
    describe, shared = _describer(root, sources), digest_of(context)
    inputs = []
    for source, name in zip(sources, output_names(root, sources), strict=True):
        info = describe(source)
        stamp = cache.content_tag(info) or ("mtime" in info and str([info["size"], info["mtime"], info.get("created")]))
        # Where a change would not show, the file is predicted every time.
        key = digest_of([shared, source, name, stamp])[:32] if stamp else uuid.uuid4().hex
        frames = (info.get("size") or 0) // BYTES_PER_VIDEO_FRAME if is_video(source) else 1
        inputs.append(Input(source, name, key, frames))
    return inputs


def relative_path(root: str, source: str) -> str:
    """A file's path under `root`, or its name if it is `root` itself."""
    if source == root:
        return posixpath.basename(source.split("?")[0] if files.is_remote(source) else source)
    return source.removeprefix(root).removeprefix("!").lstrip("/")


def output_names(root: str, sources: list[str]) -> list[str]:
    """Each source's path under `root`, less its extension. Those that would clash, even by case alone, get a tag."""
    if is_stream(root):
        return ["stream"]
    paths = [relative_path(root, source) for source in sources]
    names = [stem(path.encode(errors="replace").decode()) for path in paths]
    taken = Counter(name.casefold() for name in names)
    folders = {str(folder) for name in taken for folder in PurePosixPath(name).parents}
    return [
        f"{name}-{digest_of(path)[:8]}" if taken[name.casefold()] > 1 or name.casefold() in folders else name
        for path, name in zip(paths, names, strict=True)
    ]


def _describer(root: str, sources: list[str]) -> Callable[[str], dict[str, Any]]:
    """A remote folder is listed once, in place of a request for each file."""
    if is_stream(root):
        return lambda source: {}
    fs, path = files.filesystem(root)
    listed = fs.find(path, detail=True) if files.is_remote(root) and sources != [root] else {}

    def describe(source: str) -> dict[str, Any]:
        file = fs._strip_protocol(archives.split(source)[0])
        with suppress(OSError):  # Reading it will say why.
            info = listed.get(file) or fs.info(file)
            if file != source:
                listed[file] = info
            return info
        return {}

    return describe
