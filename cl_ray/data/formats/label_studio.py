"""Label Studio's JSON, JSON-MIN and brush exports. Predictions that nobody has submitted are no labels."""

import base64
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError
from cl_ray.data.classes import class_name
from cl_ray.data.filenames import is_image, stem
from cl_ray.data.formats.base import Format, Rank, Reading
from cl_ray.data.formats.drawings import DrawnImage, from_documents, read_drawn, usual_tasks
from cl_ray.data.roles import BRUSH_FILE
from cl_ray.data.shapes import Brush, Drawing, Polygon, Shape, Stencil, ellipse, rectangle
from cl_ray.data.text import MAX_JSON_BYTES, expecting, marked_files, parse_json, read_table
from cl_ray.data.tree import Tree, once_per_tree
from cl_ray.io import files

_MARKS = (
    rb"\A[^\[{]*\[\s*\{",
    rb'"(annotations|completions)"\s*:\s*\[|"annotation_id"|"original_width"',
    rb'"(result|data|annotator|original_width|rle|completed_by)"',
)
_GEOMETRY = ("rle", "points", "radiusX", "width", "x", "vertices", "imageDataURL")


def _compact(item: dict[str, Any]) -> dict[str, Any]:
    if isinstance(item.get("rle"), list):  # As a list of numbers it takes eight times the memory.
        item["rle"] = bytes(item["rle"])
    return item


def _image_name(data: dict[str, Any]) -> str:
    """The path in the task's image field, whatever that is called, and wherever the server keeps the file."""
    for value in (data.get("image"), *data.values()):
        if isinstance(value, str):
            address = urlsplit(value) if "://" in value or "?" in value else None
            query = parse_qs(address.query.replace("+", "%2B")) if address else {}
            if "fileuri" in query:
                name = base64.urlsafe_b64decode(query["fileuri"][0] + "==").decode()
            else:
                name = query["d"][0] if "d" in query else unquote(address.path) if address else value
            if is_image(name):
                return name
    raise ValueError("a task names no image")


def _regions(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Each region's fields in one dictionary, as JSON-MIN has them; None if the task was never submitted."""
    if "data" not in task:
        lists = [value for value in task.values() if isinstance(value, list)]
        regions = [item for value in lists for item in value if isinstance(item, dict)]
        return regions if regions or task.get("annotation_id") else None
    annotations = task.get("annotations") or task.get("completions") or []
    annotations = [item for item in annotations if not (item.get("was_cancelled") or item.get("skipped"))]
    if not annotations:
        return None
    chosen = max(annotations[::-1], key=lambda item: (bool(item.get("ground_truth")), item.get("updated_at") or ""))
    merged: dict[object, dict[str, Any]] = defaultdict(dict)
    for position, result in enumerate(chosen["result"]):  # A shape and its label can be two results with one id.
        key = result.get("id", position)
        if _labels(merged[key]) and _labels(result.get("value", {})):
            key = position
        merged[key] |= result | result.get("value", {})
    return [region for region in merged.values() if region]


def _labels(region: dict[str, Any]) -> list[str]:
    return next((value for key, value in region.items() if key.endswith("labels") and value), [])


def _drawing(regions: list[dict[str, Any]]) -> Drawing:
    shapes, skipped, size = [], [], (0, 0)
    for region in regions:
        if "keypointlabels" in region or ("x" in region and not {"height", "radiusX"} & region.keys()):
            skipped.append("points")
        elif not any(key in region for key in _GEOMETRY):
            skipped += ["tags"] * (region.get("type") != "relation")
        elif not _labels(region):
            skipped.append("regions without a class")
        else:
            size = int(region["original_width"]), int(region["original_height"])
            shapes.append(_shape(region, class_name(_labels(region)[0]), size))
    return Drawing(shapes, size, skipped)


def _shape(region: dict[str, Any], label: str, size: tuple[int, int]) -> Shape:
    """Positions are percentages. A turned box turns about its first corner."""
    across, down, degrees = size[0] / 100, size[1] / 100, float(region.get("rotation") or 0)
    if "rle" in region:
        return Shape(label, None, (Brush(region["rle"]),))
    if "points" in region:
        return Shape(label, None, (Polygon.of(np.multiply(region["points"], (across, down))),))
    if "vertices" in region or "imageDataURL" in region:
        raise ValueError("it has vector or bitmask regions, where boxes, polygons or brush masks are needed")
    x, y = region["x"] * across, region["y"] * down
    if "radiusX" in region:
        return Shape(
            label, None, (Polygon.of(ellipse(x, y, region["radiusX"] * across, region["radiusY"] * down, degrees)),)
        )
    return rectangle(label, (x, y, x + region["width"] * across, y + region["height"] * down), degrees, (x, y))


def _entries(tree: Tree, path: str) -> list[DrawnImage]:
    origin = tree.name(path)
    with expecting(origin, "Label Studio JSON"):
        tasks = parse_json(files.read_bytes(tree.use(path), MAX_JSON_BYTES), origin, _compact)
        submitted = [(task, regions) for task in tasks if (regions := _regions(task)) is not None]
        return [DrawnImage(_image_name(task.get("data", task)), _drawing(regions)) for task, regions in submitted]


def _brush_entries(tree: Tree, paths: list[str]) -> Iterator[DrawnImage]:
    """A brush export's files name only the task. The CSV export, or names such as task-1.jpg, give its image."""
    images = {name[5:]: path for path in tree.images if (name := posixpath.basename(stem(path))).startswith("task-")}
    for table in marked_files(tree, ".csv", rb"(?i)annotation.id"):
        with expecting(tree.name(table), "Label Studio CSV"):
            header, *rows = read_table(tree.use(table))
            records = [dict(zip(map(str.lower, header), row, strict=False)) for row in rows]
            images |= {record["id"].removesuffix(".0"): _image_name(record) for record in records}
    tasks: dict[str, dict[int, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        if match := BRUSH_FILE.search(path):
            tasks[match[1]][int(match[2])].append((match[3], path))
    for task, annotations in tasks.items():
        if task not in images:
            raise DataError(
                f"{tree.name(min(annotations.values())[0][1])} is from Label Studio's brush export, which does not say "
                "which image it is for. Export the project as JSON, which holds the masks too, and put that file here."
            )
        shapes = [
            Shape(class_name(name), None, (Stencil(tree.use(path)),)) for name, path in annotations[max(annotations)]
        ]
        yield DrawnImage(images[task], Drawing(shapes))


@once_per_tree
def _documents(tree: Tree) -> dict[str, list[DrawnImage]]:
    documents = {path: _entries(tree, path) for path in marked_files(tree, ".json", *_MARKS)}
    tree.leave_out((path for path, entries in documents.items() if not entries), "task lists with nothing submitted")
    documents = {path: entries for path, entries in documents.items() if entries}
    brushes = [path for path in tree.paths if BRUSH_FILE.search(path)]
    if brushes and not documents:
        return {posixpath.dirname(brushes[0]): list(_brush_entries(tree, brushes))}
    tree.leave_out(brushes, "masks that the JSON export holds too")
    return documents


def offers(tree: Tree) -> list[Task | None]:
    documents = _documents(tree).values()
    return usual_tasks(entry.drawing for entries in documents for entry in entries) if documents else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    return read_drawn(tree, options, task, from_documents(tree, _documents(tree)))


LABEL_STUDIO = Format(offers, read, Rank.TOOL, document=".json", may_outline=True)
