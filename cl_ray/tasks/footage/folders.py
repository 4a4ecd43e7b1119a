"""A folder of frames to label, with a manifest of where each came from, and pre-labels if they are wanted."""

import csv
import io
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cl_ray.core.errors import ClRayError, redact
from cl_ray.data import read_image
from cl_ray.data.images import opened
from cl_ray.data.tree import is_image
from cl_ray.inference.model import Model
from cl_ray.inference.pictures import png
from cl_ray.io import files
from cl_ray.io.writing import save
from cl_ray.tasks.footage.prelabels import TOOLS, Prelabelled

MANIFEST = "manifest.csv"
_LONGEST_NAME = 100


class Chosen(NamedTuple):
    source: str
    number: int
    time: float | None
    image: str | bytes
    """An image's location, or a video's frame as a JPEG."""
    name: str
    """The source's relative path, without extension."""

    def content(self) -> bytes:
        return self.image if isinstance(self.image, bytes) else files.read_bytes(self.image)

    @property
    def extension(self) -> str:
        if isinstance(self.image, bytes):
            return ".jpg"
        return posixpath.splitext(self.image if is_image(self.image) else self.image.partition("?")[0])[1]


def require_empty(folder: str) -> None:
    if files.exists(folder) and (files.is_file(folder) or files.walk(folder)):
        raise ClRayError(
            f"{folder} is not an empty folder, and its frames may have been labelled. Choose another --out."
        )


def write_as_found(folder: str, chosen: Sequence[Chosen]) -> list[str]:
    """Images keep their paths and their bytes, and each video has a folder."""
    paths = []
    for frame in chosen:
        numbered = "" if frame.time is None else f"/{posixpath.basename(frame.name)}-{frame.number:06d}"
        paths.append(f"{frame.name}{numbered}{frame.extension}")
        save(f"{folder}/{paths[-1]}", frame.content())
    return _finish(folder, chosen, paths)


def write_for_tools(root: str, folder: str, chosen: Sequence[Chosen], model: Model, prelabel: str | None) -> list[str]:
    """Into `folder`/images, as files that any labelling tool shows as cl-ray reads them. `folder` is in `root`."""
    paths = []
    for frame, name in zip(chosen, _plain_names(chosen), strict=True):
        extension, content = _portable(frame)
        paths.append(f"images/{name}{extension}")
        save(f"{folder}/{paths[-1]}", content)

    def prelabelled() -> Iterator[Prelabelled]:
        for path in paths:
            pixels = read_image(content := files.read_bytes(f"{folder}/{path}"))
            under_root = f"{folder}/{path}".removeprefix(f"{root}/")
            yield Prelabelled(under_root, content, (pixels.shape[1], pixels.shape[0]), model.predict(pixels))

    if prelabel and paths:
        TOOLS[prelabel].write(folder, prelabelled())
    return _finish(folder, chosen, paths)


def _plain_names(chosen: Sequence[Chosen]) -> list[str]:
    """Without folders, spaces or dots, which the tools' lists of files do not all keep."""
    names: dict[str, str] = {}
    for frame in chosen:
        numbered = "" if frame.time is None else f"-{frame.number:06d}"
        name = re.sub(r"[^\w-]+", "_", frame.name).encode()[-_LONGEST_NAME:].decode(errors="ignore") + numbered
        while name.casefold() in names:
            name += "_"
        names[name.casefold()] = name
    return list(names.values())


def _portable(frame: Chosen) -> tuple[str, bytes]:
    """Tools disagree on how to turn a photo upright and scale 16 bits, so such a file is saved as it is seen."""
    content = frame.content()
    with opened(content, redact(frame.source)) as (image, header):
        extension = {"JPEG": ".jpg", "PNG": ".png"}.get(image.format or "")
        is_plain = header.orientation == 1 and image.mode == "RGB"
    return (extension, content) if extension and is_plain else (".png", png(read_image(content)))


def _finish(folder: str, chosen: Sequence[Chosen], paths: Sequence[str]) -> list[str]:
    if paths:
        writer = csv.writer(text := io.StringIO())
        writer.writerow(("file", "source", "frame", "time"))
        for path, frame in zip(paths, chosen, strict=True):
            writer.writerow((path, redact(frame.source), frame.number, frame.time and round(frame.time, 3)))
        save(f"{folder}/{MANIFEST}", text.getvalue().encode(errors="replace"))
    return [f"{folder}/{path}" for path in paths]
