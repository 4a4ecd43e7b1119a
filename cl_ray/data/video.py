"""Footage: the images and videos of a source, and distinct still frames spread over them."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from cl_ray.core.errors import DataError
from cl_ray.data.accounting import PREVIEWS, LeftOut, by_reason, unusable
from cl_ray.data.filenames import is_image, is_video_file, natural
from cl_ray.data.frames import Frame, is_stream, is_video, read_frames
from cl_ray.data.roles import is_named_as_mask, sort_files
from cl_ray.data.tree import Tree, is_one_file
from cl_ray.io import files

CANDIDATES = 4
"""Frames looked at for each one wanted, where there is no need to see them all."""
# Frames differ when this many cells of a 16x16 thumbnail do, by this many grey levels. A mean over the whole frame
# would miss one car in front of a fixed camera.
_CELLS, _LEVELS = 3, 10
_Item = TypeVar("_Item")


class Still(NamedTuple):
    source: str
    number: int
    name: str
    image: str | bytes
    """An image's location, or a video's frame as a JPEG."""
    thumbnail: np.ndarray
    time: float | None = None


class Footage(NamedTuple):
    sources: list[str]
    """The images and videos to read, in natural order."""
    left_out: LeftOut
    """Every other file, by reason."""

    @property
    def counts(self) -> dict[str, int]:
        return {reason: len(locations) for reason, locations in self.left_out.items()}


def list_footage(location: str | os.PathLike[str]) -> Footage:
    """A file or a stream, or what is under a folder, in a zip file or at a URI."""
    if is_stream(os.fspath(location)):
        return Footage([os.fspath(location)], {})
    if is_one_file(location := files.locate(location)):
        return Footage([location], {})
    tree = Tree.at(location)
    frames, masks = sort_files(tree)
    keys = {frame.key for frame in frames}
    reasons = dict.fromkeys(tree.previews, PREVIEWS)
    reasons |= {mask.path: "masks" for mask in masks if mask.key in keys and is_named_as_mask(mask.path)}
    others = [path for path in tree.paths if not (is_image(path) or is_video_file(path))]
    reasons |= {path: unusable(path) or "files that are no image or video" for path in others}
    if not (paths := sorted((path for path in tree.paths if path not in reasons), key=natural)):
        example = f", only files such as {min(others)}" if others else ""
        raise DataError(f"{tree} holds no images or videos{example}.")
    return Footage([*map(tree.locate, paths)], by_reason((tree.locate(path), why) for path, why in reasons.items()))


def list_sources(location: str | os.PathLike[str]) -> list[str]:
    return list_footage(location).sources


def still_frames(location: str, most: int) -> list[tuple[str, str | bytes]]:
    """Up to `most` distinct frames, each as a name for people and something that `read_image` reads."""
    if is_stream(location):
        raise DataError(f"{location} is a stream. Take frames from it first, with `cl-ray sample`.")

    def read(sources: list[str]) -> Iterator[Frame]:
        for source in evenly(sources, CANDIDATES * most):
            yield from read_frames(source, about=CANDIDATES * most)

    return [(still.name, still.image) for still in choose_stills(list_sources(location), most, read)]


def choose_stills(sources: list[str], most: int, read: Callable[[list[str]], Iterable[Frame]]) -> list[Still]:
    """Each video gets an equal share, as do the images together; what one cannot fill goes to the others."""
    images = [source for source in sources if not is_video(source)]
    pools: list[list[Still]] = []
    share = most
    for group in [images, *([source] for source in sources if is_video(source))]:
        pools.append(_spread(read(group), share, [still for pool in pools for still in pool]))
        while share > 1 and sum(min(len(pool), share - 1) for pool in pools) >= most:
            share -= 1
        pools = [evenly(pool, share) for pool in pools if pool]
        if len(pools) > 2 * most:
            pools = evenly(pools, most)
    return evenly(list(itertools.chain(*pools)), most)


def _spread(frames: Iterable[Frame], most: int, chosen: list[Still]) -> list[Still]:
    """Distinct frames at even steps. The step doubles whenever too many are held, so the length need not be known."""
    kept: list[Still] = []
    latest: list[np.ndarray] = []
    step, seen = 1, 0
    for frame in frames:
        thumbnail = cv2.resize(cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY), (16, 16), interpolation=cv2.INTER_AREA)
        if _is_among(thumbnail, latest) or _is_among(thumbnail, [still.thumbnail for still in (*chosen, *kept)]):
            continue
        if seen % step == 0:
            image = frame.source if frame.time is None else jpeg(frame.pixels)
            kept.append(Still(frame.source, frame.number, frame.name, image, thumbnail, frame.time))
        latest, seen = [thumbnail], seen + 1
        if len(kept) > 2 * most:
            kept, step = kept[::2], 2 * step
    return evenly(kept, most)


def jpeg(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def _is_among(thumbnail: np.ndarray, others: list[np.ndarray]) -> bool:
    changes = np.abs(np.array(others, np.int16).reshape(-1, thumbnail.size) - thumbnail.ravel())
    return bool(((changes > _LEVELS).sum(1) < _CELLS).any())


def evenly(items: Sequence[_Item], most: int) -> list[_Item]:
    count = min(most, len(items))
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]
