"""Scalabel JSON, which holds the boxes and the conditions of SHIFT and BDD100K."""

import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cl_ray.data.boxes import pack
from cl_ray.data.classes import class_name
from cl_ray.data.text import expecting
from cl_ray.io import files

_CHUNK = 4 * 2**20
_START = re.compile(r'^\s*\[|"frames"\s*:\s*\[')
_BETWEEN = re.compile(r"[\s,]*")


class ScalabelFrame(NamedTuple):
    name: str
    """The image's file name, after its video's if it has one."""
    attributes: dict[str, str]
    boxes: bytes


class Categories:
    """Numbers the classes: the dataset's own first, then any others as they come."""

    def __init__(self, names: Sequence[str], aliases: Mapping[str, str] = {}, regions: Mapping[str, str] = {}) -> None:
        self.indices = {name: index for index, name in enumerate(names)}
        self.aliases = {**aliases, **regions}
        self.regions = regions

    def index(self, category: str) -> int:
        name = category if category in self.indices else class_name(category)
        return self.indices.setdefault(self.aliases.get(name, name), len(self.indices))


def read_records(
    location: str, categories: Categories | None, attributes: Mapping[str, str]
) -> Iterator[ScalabelFrame]:
    """`attributes` gives the ones to keep, and their new names. Without `categories`, boxes are passed over."""
    shared: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}
    with expecting(location, "Scalabel JSON"):
        for frame in _frames(location):
            given = frame.get("attributes") or {}
            values = tuple((name, str(given[key])) for key, name in attributes.items() if key in given)
            name = f"{frame['videoName']}/{frame['name']}" if frame.get("videoName") else frame["name"]
            boxes = _boxes(frame.get("labels") or (), categories) if categories else b""
            yield ScalabelFrame(name, shared.setdefault(values, dict(values)), boxes)


def _boxes(labels: Sequence[dict[str, Any]], categories: Categories) -> bytes:
    rows = []
    for label in labels:
        if box := label.get("box2d"):
            category, flags = label["category"], label.get("attributes") or {}
            crowd = bool(category in categories.regions or flags.get("crowd") or flags.get("ignored"))
            x1, y1, x2, y2 = float(box["x1"]), float(box["y1"]), float(box["x2"]), float(box["y2"])
            rows.append((x1, y1, x2 + 1, y2 + 1, categories.index(category), crowd, False))  # Corners are inclusive.
    return pack(rows)


def _frames(location: str) -> Iterator[Any]:
    """One frame at a time: parsed whole, SHIFT's file would take several gigabytes."""
    decoder = json.JSONDecoder()
    with files.stream(location) as content:
        text = io.TextIOWrapper(content, "utf-8-sig")
        buffer = text.read(_CHUNK)
        if not (start := _START.search(buffer)):
            raise ValueError("it holds no list of frames")
        position = start.end()
        while True:
            position = gap.end() if (gap := _BETWEEN.match(buffer, position)) else position
            if buffer.startswith("]", position):
                return
            try:
                frame, position = decoder.raw_decode(buffer, position)
            except json.JSONDecodeError as error:
                if len(buffer) - position > _CHUNK or not (more := text.read(_CHUNK)):
                    raise ValueError(f"its JSON is broken or cut short at {buffer[error.pos :][:40]!r}") from None
                buffer, position = buffer[position:] + more, 0
            else:
                yield frame
