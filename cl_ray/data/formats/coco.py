"""COCO JSON: one file of boxes, polygons or run-length masks for each split."""

import re
from typing import Any

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError
from cl_ray.data.classes import class_name
from cl_ray.data.dataset import Problem
from cl_ray.data.filenames import split_in_name
from cl_ray.data.formats.base import Format, Reading
from cl_ray.data.formats.drawings import DrawnImage, from_documents, only_boxes, read_drawn
from cl_ray.data.shapes import Drawing, Polygon, Region, Runs, Shape, rectangle
from cl_ray.data.text import MAX_JSON_BYTES, expecting, marked_files, parse_json
from cl_ray.data.tree import Tree, once_per_tree
from cl_ray.io import files

_MARKS = (
    rb"\A[^\[{]*\{",
    rb'"(images|annotations|categories|licenses)"\s*:\s*\[',
    rb'"(file_name|category_id|supercategory|synset)"|"images"\s*:\s*\[\s*\]',
)
_OTHER_TASKS = re.compile(r"(^|/)(captions|person_keypoints|stuff|panoptic|image_info)_[^/]*$")
_USUAL_NAMES = re.compile(r"(^|/)(instances_[^/]*|_annotations\.coco)\.json$")
_SKIPPED = "annotations without a box or a region"


@once_per_tree
def _documents(tree: Tree) -> list[str]:
    found = [path for path in marked_files(tree, ".json", *_MARKS) if _is_dataset(tree, path)]
    if found:  # One of its files that is empty or damaged must be reported, not passed over.
        found = sorted({*found, *filter(_USUAL_NAMES.search, tree.documents(".json"))})
    tags = {path.replace("instances_", "labels_") for path in found if "instances_" in path}  # CVAT writes both.
    return [path for path in found if tree.focus or not (_OTHER_TASKS.search(path) or path in tags)]


def _is_dataset(tree: Tree, path: str) -> bool:
    """A short file is all there to see: a list of images alone, or of classes alone, is no dataset."""
    head = tree.head(path)
    is_whole = len(head) < 30_000 and head.rstrip().endswith(b"}")
    return not is_whole or (b'"images"' in head and (b'"annotations"' in head or b'"categories"' in head))


def _slim(item: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a COCO file, and detection needs them only where the box is missing."""
    if "segmentation" in item and _box(item) is not None:
        item["segmentation"] = {} if isinstance(item["segmentation"], dict) else None
    return item


def _compact(item: dict[str, Any]) -> dict[str, Any]:
    if "segmentation" in item:
        item["regions"] = _regions(item["segmentation"])
        item["segmentation"] = {} if isinstance(item["segmentation"], dict) else None
    return item


def _class_names(document: dict[str, Any]) -> dict[str, str]:
    """By id, in the order of the ids. Roboflow adds its project's name as an unused parent of the classes."""
    categories = sorted(document["categories"], key=lambda category: float(category["id"]))
    parents = {category.get("supercategory") for category in categories}
    used = {_id(annotation["category_id"]) for annotation in document["annotations"]}
    return {
        _id(item["id"]): class_name(item["name"])
        for item in categories
        if _id(item["id"]) in used or not (item.get("supercategory") == "none" and item["name"] in parents)
    }


def _id(value: object) -> str:
    """Tools write 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _box(annotation: dict[str, Any]) -> Any:
    """Tools that draw only outlines leave the box out, empty or zero."""
    box = annotation.get("bbox")
    return box if box and (any(box) or not annotation.get("segmentation")) else None


def _regions(segmentation: Any) -> tuple[Region, ...]:
    if not segmentation:
        return ()
    if isinstance(segmentation, dict):
        counts, (height, width) = segmentation["counts"], segmentation["size"]
        lengths = _decompressed(counts) if isinstance(counts, str) else counts
        return (Runs.of(lengths, (int(width), int(height)), by_columns=True),)
    rings = segmentation if isinstance(segmentation[0], list) else [segmentation]
    if all(len(ring) == 2 and not isinstance(ring[0], list) for ring in rings):  # One polygon, as pairs.
        rings = [rings]
    return tuple(Polygon.of(ring) for ring in rings if ring)


def _decompressed(text: str) -> list[int]:
    """COCO's string of run lengths: five bits to a character, each run relative to the one two before it."""
    lengths: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - 48
        value, shift = value | (bits & 31) << shift, shift + 5
        if shift > 35 or not 0 <= bits < 64:
            raise ValueError("a mask's counts are damaged")
        if not bits & 32:
            value -= 1 << shift if bits & 16 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths


def _shape(annotation: dict[str, Any], label: str, only_crowds: bool) -> Shape | None:
    box, regions = _box(annotation), annotation.get("regions") or _regions(annotation.get("segmentation"))
    attributes = annotation.get("attributes")
    attributes = attributes if isinstance(attributes, dict) else {}
    if box is not None:
        x, y, width, height = map(float, box)
        degrees = 0 if regions else float(attributes.get("rotation") or 0)
        shape = rectangle(label, (x, y, x + width, y + height), degrees)
        shape = shape._replace(regions=regions) if regions else shape
    elif regions:
        shape = Shape(label, None, regions)
    else:
        return None
    # CVAT and other tools set iscrowd on every brush mask, only because it is run-length encoded.
    is_brush = isinstance(annotation.get("segmentation"), dict) and (only_crowds or "occluded" in attributes)
    crowd = _is_crowd(annotation) and not is_brush
    return shape._replace(crowd=crowd, layer=int(attributes.get("z_order") or 0)) if crowd or attributes else shape


def _is_crowd(annotation: dict[str, Any]) -> bool:
    return bool(float(annotation.get("iscrowd") or 0))


def _entries(tree: Tree, path: str, task: Task | None, names: list[str], problems: list[Problem]) -> list[DrawnImage]:
    """Each image's shapes. The file's classes are added to `names`."""
    origin = tree.name(path)
    with expecting(origin, "COCO JSON"):
        hook = _compact if task == "segmentation" else _slim
        document = parse_json(files.read_bytes(tree.use(path), MAX_JSON_BYTES), origin, hook)
        if split_in_name(path) == "test" and not document.get("annotations"):  # Test labels are often kept back.
            document |= {"annotations": [], "categories": document.get("categories") or []}
        labels = _class_names(document)
        names += labels.values()
        shapes: dict[str, list[Shape | None]] = {_id(image["id"]): [] for image in document["images"]}
        if len(shapes) < len(document["images"]):
            raise DataError(f"{origin} gives several images the same id, so their boxes cannot be told apart.")
        only_crowds = all(map(_is_crowd, document["annotations"]))
        for annotation in document["annotations"]:
            image, category = _id(annotation["image_id"]), _id(annotation["category_id"])
            if image in shapes and category in labels:
                shapes[image].append(_shape(annotation, labels[category], only_crowds))
            else:
                unknown = f"image_id {image}" if category in labels else f"category_id {category}"
                problems.append(Problem(origin, f"{origin} has an annotation with {unknown}, which it does not list."))

        entries = []
        for image in document["images"]:
            own = shapes[_id(image["id"])]
            size = int(float(image.get("width") or 0)), int(float(image.get("height") or 0))
            kept = [shape for shape in own if shape]
            entries.append(
                DrawnImage(image["file_name"].strip(), Drawing(kept, size, [_SKIPPED] * (len(own) - len(kept))))
            )
        return entries


def offers(tree: Tree) -> list[Task | None]:
    return ["detection"] if _documents(tree) else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    names, problems = list[str](), list[Problem]()
    drawn = from_documents(tree, {path: _entries(tree, path, task, names, problems) for path in _documents(tree)})
    drawn.problems += problems
    shapes = (shape for drawing in drawn.drawings.values() for shape in drawing.shapes)
    if task == "segmentation" and drawn.frames and not any(shape.has_outline for shape in shapes):
        raise only_boxes(tree, "coco")
    return read_drawn(tree, options, task, drawn, names)


COCO = Format(offers, read, document=".json", may_outline=True)
