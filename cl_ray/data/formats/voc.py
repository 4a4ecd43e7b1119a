"""Pascal VOC: an XML file of boxes for each image, or masks in SegmentationClass."""

import posixpath
import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError, redact
from cl_ray.data.boxes import pack, unpack
from cl_ray.data.classes import class_name, map_classes
from cl_ray.data.dataset import Problem
from cl_ray.data.formats.base import Format, Listed, Reading, pair, unlabelled
from cl_ray.data.formats.folders import file_key, sort_files
from cl_ray.data.formats.mask_options import mask_decoder
from cl_ray.data.images import MAX_FILE_BYTES
from cl_ray.data.text import expecting, read_lines, read_names
from cl_ray.data.tree import Tree, canonical
from cl_ray.io import files

_HINT = "The labels of JPEGImages/a.jpg are in Annotations/a.xml or SegmentationClass/a.png, or beside it."


class _Annotation(NamedTuple):
    size: tuple[float, float]
    objects: list[tuple[str, tuple[float, float, float, float], bool]]


def _parse(location: str) -> _Annotation | Problem:
    name = redact(location)
    try:
        with expecting(name, "Pascal VOC"):
            root = ElementTree.fromstring(files.read_bytes(location, MAX_FILE_BYTES))
            if not root.tag.endswith("annotation"):
                raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
            width, height = (float(_text(root, f"size/{side}") or 0) for side in ("width", "height"))
            return _Annotation((width, height), [_object(item) for item in root.findall("{*}object")])
    except ParseError as error:
        return Problem(name, f"{name} is not valid XML: {error}.")
    except DataError as error:
        return Problem(name, str(error))


def _object(item: Element) -> tuple[str, tuple[float, float, float, float], bool]:
    fields = {tag: _text(item, tag) for tag in ("name", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")}
    if missing := [tag for tag, text in fields.items() if not text]:
        raise KeyError(f"object/{missing[0]}")
    name, *corners = fields.values()
    x1, y1, x2, y2 = map(float, corners)
    # VOC counts pixels from 1, and includes both ends. Many tools write 0 at the edge all the same.
    return (
        class_name(name),
        (x1 - bool(x1), y1 - bool(y1), x2, y2),
        _text(item, "difficult").lower() in ("1", "1.0", "true"),
    )


def _text(element: Element, path: str) -> str:
    return element.findtext("{*}" + path.replace("/", "/{*}"), "").strip()


def _frames(tree: Tree, task: Task | None) -> list[Listed]:
    """Where ImageSets lists the splits, only the images that it lists."""
    frames = [Listed(frame.split, frame.path, file_key(frame.path)) for frame in sort_files(tree)[0]]
    kind = "Segmentation" if task == "segmentation" else "Main"
    pattern = re.compile(rf"(^|.*/)ImageSets/{kind}/(trainval|train|val|test)\.txt")
    lists = [match for path in tree.ending(".txt") if (match := pattern.fullmatch(path))]
    splits = {
        file_key(f"{match[1]}{name}.jpg"): match[2].replace("trainval", "train")
        for match in sorted(lists, key=lambda match: match[2] != "trainval")  # The others are its parts, and win.
        for line in read_lines(tree.locate(match[0]))
        for name in [re.sub(r"\.(jpe?g|png)$", "", canonical(line), flags=re.IGNORECASE)]
    }
    return [frame._replace(split=splits[frame.key]) for frame in frames if frame.key in splits] if lists else frames


def _label_files(tree: Tree, task: Task) -> dict[str, str]:
    masks = (path for path in tree.images if posixpath.basename(posixpath.dirname(path)) == "SegmentationClass")
    return {file_key(path): tree.locate(path) for path in (tree.ending(".xml") if task == "detection" else masks)}


def offers(tree: Tree) -> list[Task | None]:
    labels: dict[Task, dict[str, str]] = {task: _label_files(tree, task) for task in ("detection", "segmentation")}
    keys = {file_key(frame.path) for frame in sort_files(tree)[0]} if any(labels.values()) else set()
    tasks = [task for task in labels if keys & labels[task].keys()]
    return [*tasks, None] if tasks else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    frames = _frames(tree, task)
    if task is None:
        return unlabelled(tree, frames)
    unlisted = set(map(file_key, tree.images)) - {frame.key for frame in frames}
    labels = {key: location for key, location in _label_files(tree, task).items() if key not in unlisted}
    if task == "segmentation":
        reading = pair(tree, frames, labels, hint=_HINT)
        void = {} if options.ignore is not None or 255 in (options.values or ()) else {"ignore": (255,)}
        reading.classes, reading.masks = mask_decoder(tree, options.model_copy(update=void), read_names(tree))
        return reading

    with ThreadPoolExecutor(16 if files.is_remote(tree.root) else 1) as pool:
        parsed = dict(zip(labels, pool.map(_parse, labels.values()), strict=True))
    good = {key: item for key, item in parsed.items() if isinstance(item, _Annotation)}
    names = sorted({name for item in good.values() for name, _, _ in item.objects})
    packed = dict.fromkeys(parsed, b"") | {
        key: pack([(*box, names.index(name), False, hard) for name, box, hard in item.objects], item.size)
        for key, item in good.items()
    }
    reading = pair(tree, frames, packed, background=True, hint=_HINT, sources=labels)
    reading.problems += [item for item in parsed.values() if isinstance(item, Problem)]
    reading.classes, reading.boxes = map_classes(names, options, str(tree)), unpack
    return reading


VOC = Format(offers, read)
