"""YOLO: a text file of boxes or polygons for each image, and usually a data.yaml."""

import posixpath
import re
from collections.abc import Container, Iterable

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError
from cl_ray.data.classes import class_name, map_classes
from cl_ray.data.filenames import split_of, stem
from cl_ray.data.formats import folders, yolo_yaml
from cl_ray.data.formats.base import Format, Listed, Reading, pair, unlabelled
from cl_ray.data.formats.drawings import only_boxes, painted_classes
from cl_ray.data.formats.kitti import is_kitti
from cl_ray.data.formats.label_files import Paired, by_key, in_splits
from cl_ray.data.formats.yolo_paths import labels_path
from cl_ray.data.formats.yolo_text import Dialect, YoloMasks, YoloText, is_numbers, split_fields
from cl_ray.data.roles import sort_files
from cl_ray.data.text import MAX_TEXT_BYTES, is_name_file, read_lines, read_names, some
from cl_ray.data.tree import Tree

_HINT = "The labels of images/a.jpg are in labels/a.txt, or beside it. An empty file marks a background image."
_OTHER_NAME_FILES = re.compile(r"\.(names|labels)$|(^|/)(labels|\w*_classes|names)\.txt$", re.IGNORECASE)
_SAMPLED = 100


def _label_key(image: str, texts: Container[str]) -> str:
    parallel = labels_path(stem(image)).casefold()
    return parallel if parallel in texts else stem(image).casefold()


def _texts(tree: Tree) -> dict[str, str]:
    return {stem(path).casefold(): path for path in tree.ending(".txt") if not is_name_file(path)}


def _first_lines(tree: Tree, paths: Iterable[str], most: int) -> list[str]:
    """Whole lines from the start of some of the files."""
    heads = [tree.head(path) for path in some(sorted(paths), most)]
    whole = [head if len(head) < 30_000 else head.rpartition(b"\n")[0] for head in heads]
    return [line.strip() for head in whole for line in head.decode("utf-8-sig", "replace").splitlines()[:50]]


def _paired(tree: Tree, listed: list[tuple[str, str]]) -> Paired:
    """Labels are where Ultralytics looks for them, or else wherever their names say."""
    texts = _texts(tree)
    keys = set(texts)
    frames = [Listed(split, path, _label_key(path, keys)) for split, path in listed]
    paired = Paired(frames, texts, [])
    if tree.labels_root or not paired.any:
        elsewhere = by_key(tree, texts.values(), frames)
        found = [elsewhere.labels[frame.key] for frame in elsewhere.frames if frame.key in elsewhere.labels]
        if any(is_numbers(line) and split_fields(line)[0].isdecimal() for line in _first_lines(tree, found, 20)):
            paired = elsewhere
        elif tree.labels_root:
            paired = Paired(frames, {}, [])

    # Text files elsewhere are lists and notes, and those of images that no split lists are not missed.
    own = {frame.key for frame in paired.frames}
    places = {posixpath.dirname(path) for key, path in paired.labels.items() if key in own}
    unlisted = {_label_key(image, keys) for image in tree.images} - own
    labels = {
        key: path for key, path in paired.labels.items() if posixpath.dirname(path) in places and key not in unlisted
    }
    return paired._replace(labels=labels)


def _unlisted(tree: Tree) -> list[tuple[str, str]]:
    return [(split_of(frame.path), frame.path) for frame in sort_files(tree)[0]]


def _other_names(tree: Tree, options: DataOptions) -> list[str] | None:
    """A list of classes under a less usual name, unless the user has named them."""
    paths = [] if options.classes else [path for path in tree.paths if _OTHER_NAME_FILES.search(path)]
    lists = {tuple(read_lines(tree.use(path), MAX_TEXT_BYTES)) for path in paths}
    return [class_name(name) for name in lists.pop()] if len(lists) == 1 else None


def offers(tree: Tree) -> list[Task | None]:
    texts = _texts(tree)
    described = len(yolo_yaml.find(tree))
    labels = [texts[key] for image in (tree.images if texts else ()) if (key := _label_key(image, texts)) in texts]
    if described and not labels and folders.offers(tree):  # The YAML describes masks.
        return []
    if any(map(is_kitti, _first_lines(tree, labels, 10))):
        return []
    if described or labels or (texts and _paired(tree, _unlisted(tree)).any):
        return ["detection", None] if described == 1 else ["detection"]
    return []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    description = yolo_yaml.read(tree)
    if description and description.images is not None:
        tree = description.tree
        paired = _paired(tree, description.images)._replace(listed=description.has_lists)
        paired.problems.extend(description.problems)
    else:
        paired = in_splits(tree, _paired(tree, _unlisted(tree)))
    if task is None:
        return unlabelled(tree, paired.frames)

    paths = {key: path for key, path in paired.labels.items() if tree.locate(path) not in tree.used}  # Not the lists.
    labels = {key: tree.locate(path) for key, path in paths.items()}
    reading = pair(tree, paired.frames, labels, background=True, partial=paired.listed, hint=_HINT)
    reading.problems += paired.problems
    own = (description and description.names) or read_names(tree) or _other_names(tree, options)
    dialect = Dialect.of(_first_lines(tree, paths.values(), _SAMPLED), bool(description and description.keypoints))
    if task == "detection":
        reading.classes = map_classes(own, options, str(tree))
        reading.boxes = YoloText(len(reading.classes.targets), dialect)
    elif reading.samples:
        if not dialect.polygons:
            raise only_boxes(tree, "yolo")
        if not (names := own or list(options.classes or ())):
            raise DataError(f"{tree} does not name its classes. List them in order, such as classes: [car, person].")
        options = options if own else options.model_copy(update={"classes": None})
        reading.classes, values, unpainted = painted_classes(tree, options, names)
        reading.masks = YoloMasks(YoloText(len(names), dialect), values, unpainted)
    return reading


YOLO = Format(offers, read, may_outline=True)
