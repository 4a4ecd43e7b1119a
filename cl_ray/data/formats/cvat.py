"""CVAT's own XML, "for images" and "for video"."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from cl_ray.config import DataOptions, Task
from cl_ray.data.classes import class_name
from cl_ray.data.formats.base import Format, Rank, Reading
from cl_ray.data.formats.drawings import DrawnImage, from_documents, read_drawn, usual_tasks
from cl_ray.data.shapes import Drawing, Polygon, Runs, Shape, ellipse, rectangle
from cl_ray.data.text import MAX_JSON_BYTES, expecting, marked_files
from cl_ray.data.tree import Tree, once_per_tree
from cl_ray.io import files

_WITHOUT_AREA = {"polyline": "lines", "points": "points", "skeleton": "skeletons", "cuboid": "cuboids", "tag": "tags"}
_MARKS = (rb"<annotations[\s>]", rb"<(version|meta|image|track)[\s>]")
_FRAME = re.compile(r"(?:^|/)frame_(\d{6,})\.\w+$")


class _Document(NamedTuple):
    names: list[str]
    entries: list[DrawnImage]


def _shape(element: Element, label: str) -> Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(element.attrib[key]) for key in keys]

    degrees = float(element.get("rotation") or 0)
    if element.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        shape = rectangle(label, (x1, y1, x2, y2), degrees)
    elif element.tag == "polygon":
        shape = Shape(label, None, (Polygon.of([point.split(",") for point in element.attrib["points"].split(";")]),))
    elif element.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        shape = Shape(label, None, (Polygon.of(ellipse(x, y, radius_x, radius_y, degrees)),))
    elif element.tag == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        lengths = map(int, element.attrib["rle"].split(","))
        shape = Shape(label, None, (Runs.of(lengths, (width, height), by_columns=False, corner=(left, top)),))
    else:
        raise ValueError(f"it has a shape of the unknown type {element.tag}")
    return shape._replace(layer=int(element.get("z_order") or 0))


def _add(drawing: Drawing, element: Element, label: str) -> None:
    if element.tag in _WITHOUT_AREA:
        drawing.skipped.append(_WITHOUT_AREA[element.tag])
    elif element.tag != "attribute":
        drawing.shapes.append(_shape(element, class_name(label)))


def _top_level(content: bytes) -> Iterator[Element]:
    """The children of the root, each let go once it is read."""
    depth = 0
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        depth += 1 if event == "start" else -1
        if event == "end" and depth == 1:
            yield element
            element.clear()


def _parse(tree: Tree, path: str) -> _Document:
    document, subset, is_video = _Document([], []), "", False
    span: range | None = None
    tracked: dict[tuple[str, int], Drawing] = defaultdict(lambda: Drawing([]))
    with expecting(tree.name(path), "CVAT XML"):
        for element in _top_level(files.read_bytes(tree.use(path), MAX_JSON_BYTES)):
            if element.tag == "meta":
                labels = [item for item in element.iterfind("*/labels/label") if item.find("parent") is None]
                labels = [item for item in labels if item.findtext("type") not in _WITHOUT_AREA]
                document.names.extend(class_name(item.findtext("name")) for item in labels)
                subset = element.findtext("*/subset") or ""
                first, last = (element.findtext(f"*/{end}_frame") for end in ("start", "stop"))
                span = range(int(first), int(last) + 1) if first and last else None
            elif element.tag == "image":
                width, height = (int(float(element.get(side) or 0)) for side in ("width", "height"))
                drawing = Drawing([], (width, height))
                for item in element:
                    _add(drawing, item, item.get("label", ""))
                document.entries.append(DrawnImage(element.attrib["name"], drawing, element.get("subset") or subset))
            elif element.tag == "track":
                is_video = True
                for item in element:
                    if item.get("outside") != "1" and "frame" in item.attrib:
                        key = element.get("subset") or "", int(item.attrib["frame"])
                        _add(tracked[key], item, element.attrib["label"])
    if is_video and not document.entries:
        document.entries.extend(_video_entries(tree, tracked, subset, span))
    return document


def _video_entries(
    tree: Tree, tracked: dict[tuple[str, int], Drawing], subset: str, span: range | None
) -> Iterator[DrawnImage]:
    """Tracks name only the frames that they pass through. The others in the job's `span` show nothing."""
    subsets = {name for name, _ in tracked}
    for (name, number), drawing in tracked.items():
        yield DrawnImage(f"frame_{number:06}", drawing, name or subset)
    for image in tree.images:
        if (match := _FRAME.search(image)) and (span is None or int(match[1]) in span):
            own = next((name for name in subsets if len(subsets) == 1 or f"/{name}/" in f"/{image}"), "")
            if (own, int(match[1])) not in tracked:
                yield DrawnImage(image, Drawing([]), own or subset)


@once_per_tree
def _documents(tree: Tree) -> dict[str, _Document]:
    return {path: _parse(tree, path) for path in marked_files(tree, ".xml", *_MARKS)}


def offers(tree: Tree) -> list[Task | None]:
    documents = _documents(tree).values()
    return usual_tasks(entry.drawing for document in documents for entry in document.entries) if documents else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    documents = _documents(tree)
    drawn = from_documents(tree, {path: document.entries for path, document in documents.items()})
    return read_drawn(tree, options, task, drawn, [name for document in documents.values() for name in document.names])


CVAT = Format(offers, read, Rank.TOOL, document=".xml", may_outline=True)
