"""YOLO: a text file of boxes or polygons for each image, and usually a data.yaml."""

import posixpath
from dataclasses import dataclass

import numpy as np

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError
from cl_ray.data.boxes import Drawn
from cl_ray.data.classes import map_classes
from cl_ray.data.formats import folders, yolo_yaml
from cl_ray.data.formats.base import Format, Listed, Reading, pair, unlabelled
from cl_ray.data.formats.yolo_paths import labels_path
from cl_ray.data.text import decode_lines, is_name_file, read_names
from cl_ray.data.tree import Tree, stem

_HINT = "The labels of images/a.jpg are in labels/a.txt, or beside it. An empty file marks a background image."


@dataclass(frozen=True)
class YoloText:
    classes: int
    keypoints: bool = False
    """Numbers after the box are a pose, not a polygon."""

    def __call__(self, content: bytes, name: str, size: tuple[int, int]) -> Drawn:
        lines = enumerate(decode_lines(content, name), start=1)
        rows = [self._row(line, f"{name}, line {number}") for number, line in lines if line and line[0] != "#"]
        return Drawn(np.array(rows).reshape(-1, 7) * [*size, *size, 1, 1, 1])

    def _row(self, line: str, where: str) -> list[float]:
        try:
            label, *numbers = map(float, line.split())
        except ValueError:
            raise DataError(
                f"{where}: {line!r:.60} is not numbers with spaces between them, such as 0 0.5 0.5 0.2 0.1."
            ) from None
        numbers = numbers[:4] if self.keypoints else numbers
        if len(numbers) < 4 or len(numbers) % 2:
            raise DataError(
                f"{where} has {len(numbers) + 1} values. A box is a class, x, y, width and height, with no "
                "confidence; a polygon is a class and three or more x y pairs."
            )
        if not (label.is_integer() and 0 <= label < self.classes):
            raise DataError(
                f"{where} has class {label:g}, but there are {self.classes} names (0-{self.classes - 1}). "
                "Add the missing names, or number the classes from 0."
            )
        if (largest := max(numbers, key=abs)) > 1.5 or largest < -1.5:
            raise DataError(
                f"{where} has {largest:g}, which looks like pixels. YOLO coordinates run from 0 to 1: divide them "
                "by the image's width and height."
            )
        if len(numbers) == 4:
            x, y, width, height = numbers
            return [x - width / 2, y - height / 2, x + width / 2, y + height / 2, label, 0, 0]
        points = np.reshape(numbers, (-1, 2))
        return [*points.min(axis=0), *points.max(axis=0), label, 0, 0]


def _label_key(image: str, texts: set[str]) -> str:
    parallel = labels_path(stem(image)).casefold()
    return parallel if parallel in texts else stem(image).casefold()


def _texts(tree: Tree) -> dict[str, str]:
    return {stem(path).casefold(): path for path in tree.ending(".txt") if not is_name_file(path)}


def offers(tree: Tree) -> list[Task | None]:
    texts = set(_texts(tree))
    described = len(yolo_yaml.find(tree))
    if described and not texts and folders.offers(tree):  # The YAML describes masks.
        return []
    if described or (texts and any(_label_key(image, texts) in texts for image in tree.images)):
        return ["detection", None] if described == 1 else ["detection"]
    return []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    description = yolo_yaml.read(tree)
    tree = description.tree if description else tree
    texts = _texts(tree)
    keys = set(texts)
    listed = description.images if description else [(frame.split, frame.path) for frame in folders.sort_files(tree)[0]]
    frames = [Listed(split, path, _label_key(path, keys)) for split, path in listed]
    if task is None:
        return unlabelled(tree, frames)

    # Text files elsewhere are lists and notes, and those of images that no split lists are not missed.
    places = {posixpath.dirname(frame.key) for frame in frames if frame.key in keys}
    unlisted = {_label_key(image, keys) for image in tree.images} - {frame.key for frame in frames}
    labels = {key: tree.locate(texts[key]) for key in texts if posixpath.dirname(key) in places and key not in unlisted}
    reading = pair(tree, frames, labels, background=True, hint=_HINT)
    reading.problems += description.problems if description else []
    reading.classes = map_classes((description and description.names) or read_names(tree), options, str(tree))
    reading.boxes = YoloText(len(reading.classes.targets), bool(description and description.keypoints))
    return reading


YOLO = Format(offers, read)
