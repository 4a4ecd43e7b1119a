"""LabelMe, and the tools that share its format: a JSON file of shapes for each image."""

import base64
import math
import re
from typing import Any

import numpy as np

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import redact
from cl_ray.data.classes import class_name
from cl_ray.data.formats.base import Format, Rank, Reading
from cl_ray.data.formats.drawings import DrawnFrames, from_files, read_drawn, usual_tasks
from cl_ray.data.formats.label_files import by_key, in_splits
from cl_ray.data.images import MAX_FILE_BYTES
from cl_ray.data.shapes import Drawing, Polygon, Shape, Stencil, corners, ellipse
from cl_ray.data.text import expecting, parse_json, some
from cl_ray.data.tree import Tree, once_per_tree
from cl_ray.io import files

_MARK = re.compile(rb'"(shapes"\s*:\s*\[|imageData"|imagePath")')
_WITHOUT_AREA = {"line": "lines", "linestrip": "lines", "point": "points", "points": "points", "cuboid": "cuboids"}
_HINT = "The labels of a.jpg are in a.json, beside it or in a parallel folder."


def _parse(location: str) -> Drawing:
    name = redact(location)
    with expecting(name, "LabelMe JSON"):
        document = parse_json(files.read_bytes(location, MAX_FILE_BYTES), name)
        shapes, skipped = [], []
        for item in document["shapes"]:
            kind = item.get("shape_type") or "polygon"
            if kind in _WITHOUT_AREA:
                skipped.append(_WITHOUT_AREA[kind])
            else:
                shapes.append((item.get("group_id"), _shape(item, kind)))
        size = int(document.get("imageWidth") or 0), int(document.get("imageHeight") or 0)
        return Drawing(_grouped(shapes), size, skipped)


def _shape(item: dict[str, Any], kind: str) -> Shape:
    label, points = class_name(item["label"]), np.array(item["points"], np.float64).reshape(-1, 2)
    if kind == "mask":
        left, top = points[0].astype(int).tolist()
        return Shape(label, None, (Stencil(base64.b64decode(item["mask"]), (left, top)),))
    if kind == "rectangle":  # Dragged from any corner.
        points = corners(Polygon.of(points).bounds((0, 0)))
    elif kind == "circle":
        radius = math.dist(*points)
        points = ellipse(points[0, 0], points[0, 1], radius, radius)
    elif kind not in ("polygon", "rotation", "oriented_rectangle", "quadrilateral"):
        raise ValueError(f"it has a shape of the unknown type {kind}")
    is_box = kind in ("rectangle", "rotation", "oriented_rectangle")
    return Shape(label, None, (Polygon.of(points, inclusive=True),), not is_box, difficult=bool(item.get("difficult")))


def _grouped(shapes: list[tuple[Any, Shape]]) -> list[Shape]:
    """Outlines with one label and one group are the parts of one object."""
    objects: dict[object, Shape] = {}
    for position, (group, shape) in enumerate(shapes):
        key = position if group is None or not shape.is_outline else (shape.label, group)
        objects[key] = shape._replace(regions=objects[key].regions + shape.regions) if key in objects else shape
    return list(objects.values())


@once_per_tree
def _drawn(tree: Tree) -> DrawnFrames | None:
    paths = tree.ending(".json")
    if not any(_MARK.search(tree.head(path)) for path in some(paths, 20)):
        return None
    paired = by_key(tree, paths)
    if not paired.any:
        return None
    keys = {frame.key for frame in paired.frames}
    labels = {key: path for key, path in paired.labels.items() if key in keys or _MARK.search(tree.head(path))}
    paired = in_splits(tree, paired._replace(labels=labels))
    drawn = from_files(tree, paired.frames, paired.labels, _parse)
    drawn.problems += paired.problems
    return drawn


def offers(tree: Tree) -> list[Task | None]:
    return usual_tasks(drawn.drawings.values()) if (drawn := _drawn(tree)) else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    return read_drawn(tree, options, task, _drawn(tree) or DrawnFrames(), partial=True, hint=_HINT)


LABELME = Format(offers, read, Rank.TOOL, may_outline=True)
