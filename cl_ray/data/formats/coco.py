"""COCO JSON: one file of boxes for each split."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError
from cl_ray.data.boxes import Row, pack, unpack
from cl_ray.data.classes import class_name, map_classes
from cl_ray.data.dataset import Problem
from cl_ray.data.formats.base import Format, Listed, Reading, pair
from cl_ray.data.text import MAX_JSON_BYTES, expecting, json_files, parse_json
from cl_ray.data.tree import Tree, canonical, named_split, split_in_name, split_of
from cl_ray.io import files

_KEYS = rb'"(images|annotations|categories|licenses)"\s*:\s*\['
_OTHER_TASKS = re.compile(r"(^|/)(captions|person_keypoints|stuff|panoptic|image_info)_[^/]*$")


def _documents(tree: Tree) -> list[str]:
    """Where some are for one split each, the others are the whole that they were cut from."""
    found = [path for path in json_files(tree, _KEYS) if tree.focus or not _OTHER_TASKS.search(path)]
    return [path for path in found if split_in_name(path)] or found


def _slim(item: dict[str, Any]) -> dict[str, Any]:
    item.pop("segmentation", None)  # Most of a COCO file.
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


def _images(tree: Tree, path: str, classes: dict[str, int], problems: list[Problem]) -> Iterator[tuple[str, bytes]]:
    """Each image's file name and boxes. New class names are added to `classes`."""
    origin = tree.name(path)
    document = parse_json(files.read_bytes(tree.locate(path), MAX_JSON_BYTES), origin, _slim)
    with expecting(origin, "COCO JSON"):
        labels = {key: classes.setdefault(name, len(classes)) for key, name in _class_names(document).items()}
        rows: dict[str, list[Row]] = {_id(image["id"]): [] for image in document["images"]}
        if len(rows) < len(document["images"]):
            raise DataError(f"{origin} gives several images the same id, so their boxes cannot be told apart.")
        for annotation in document["annotations"]:
            image, category = _id(annotation["image_id"]), _id(annotation["category_id"])
            if image not in rows or category not in labels:
                unknown = f"image_id {image}" if category in labels else f"category_id {category}"
                problems.append(Problem(origin, f"{origin} has an annotation with {unknown}, which it does not list."))
                continue
            x, y, width, height = map(float, annotation["bbox"])
            crowd = bool(float(annotation.get("iscrowd") or 0))
            rows[image].append((x, y, x + width, y + height, labels[category], crowd, False))
        for image in document["images"]:
            size = (image.get("width") or 0, image.get("height") or 0)
            yield canonical(image["file_name"].replace("\\", "/")), pack(rows[_id(image["id"])], size)


def _likeliest(candidates: list[str], name: str, document: str) -> list[str]:
    """Of the files called as `name` is, those that the most evidence points to."""

    def evidence(path: str) -> tuple[int, bool, int]:
        tail = posixpath.commonprefix([path.split("/")[::-1], name.split("/")[::-1]])
        head = posixpath.commonprefix([path.split("/"), document.split("/")])
        return len(tail), named_split(posixpath.dirname(path)) == split_in_name(document), len(head)

    if len(candidates) < 2:
        return candidates
    best = max(map(evidence, candidates))
    return [path for path in candidates if evidence(path) == best]


def offers(tree: Tree) -> list[Task | None]:
    return ["detection"] if _documents(tree) else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    by_name = defaultdict(list)
    for image in tree.images:
        by_name[canonical(posixpath.basename(image))].append(image)
    classes: dict[str, int] = {}
    frames, labels, problems = [], {}, list[Problem]()
    for path in _documents(tree):
        origin = tree.name(path)
        images = _images(tree, path, classes, problems)
        listed = [(name, boxes, _likeliest(by_name[posixpath.basename(name)], name, path)) for name, boxes in images]
        if not any(found for _, _, found in listed):  # One archive holds the labels of splits that are not downloaded.
            problems.append(Problem.counted(origin, "splits not found", f"lists no image that is under {tree}"))
            continue
        for name, boxes, found in listed:
            split = split_in_name(path) or split_of(found[0] if found else "")
            key = f"{split}/{found[0]}" if found else f"{origin}: {name}"
            if len(found) > 1 or key in labels:
                cause = f"could be {' or '.join(found[:3])}" if len(found) > 1 else "already has labels"
                problems.append(Problem(origin, f"{origin} lists {name}, which {cause}. Keep one of them."))
            labels[key] = boxes
            frames += [Listed(split, image, key) for image in found[:1]]

    reading = pair(tree, frames, labels)
    used, folders = {frame.path for frame in frames}, {posixpath.dirname(frame.path) for frame in frames}
    reading.problems += problems + [
        Problem.counted(tree.locate(image), "images without labels", "is in no annotation file, so it is left out")
        for image in tree.images
        if image not in used and posixpath.dirname(image) in folders
    ]
    reading.classes, reading.boxes = map_classes(list(classes), options, str(tree)), unpack
    return reading


COCO = Format(offers, read)
