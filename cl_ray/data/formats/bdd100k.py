"""BDD100K: masks for its 10K images, and Scalabel boxes and conditions for its 100K."""

import posixpath
import re

from cl_ray.config import DataOptions, Task
from cl_ray.data.boxes import unpack
from cl_ray.data.classes import map_classes
from cl_ray.data.filenames import split_in_name, split_of, stem
from cl_ray.data.formats import cityscapes_classes
from cl_ray.data.formats.base import Format, Listed, Rank, Reading, narrowed, pair, selected, unlabelled
from cl_ray.data.formats.scalabel import Categories, read_records
from cl_ray.data.text import marked_files
from cl_ray.data.tree import Tree

BOX_CLASSES = (
    *("pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"),
    *("traffic light", "traffic sign"),
)
_OLDER_NAMES = {"person": "pedestrian", "bike": "bicycle", "motor": "motorcycle", "van": "car", "caravan": "car"}
_IGNORE_REGIONS = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
_ATTRIBUTES = {name: name for name in ("weather", "timeofday", "scene")}
_MASK = re.compile(r"/labels/sem_seg/masks/\w+/([^/]+)\.png$|/seg/labels/\w+/([^/]+)_train_id\.png$")
_SEGMENTED = re.compile(r"/(images/10k|seg/images)/")
_RELEASES = (r"det_(train|val)\.json", r"bdd100k_labels_images_(train|val)\.json")


def _masks(tree: Tree) -> dict[str, str]:
    pictures = (path for path in tree.images if path.endswith(".png"))
    return {match[1] or match[2]: path for path in pictures if (match := _MASK.search(tree.locate(path)))}


def _box_files(tree: Tree) -> list[str]:
    found = [
        path for path in marked_files(tree, ".json", rb'"box2d"\s*:') if not path.endswith("det_2d.json")
    ]  # That is SHIFT's.
    for release in _RELEASES:
        if named := [path for path in found if re.fullmatch(release, posixpath.basename(path))]:
            return named
    return found


def _frames(tree: Tree, task: Task | None) -> list[Listed]:
    photos = [path for path in tree.images if not re.search(r"(^|/)(color_)?labels/", path)]
    segmented = {path for path in photos if _SEGMENTED.search(tree.locate(path))}
    wanted = [path for path in photos if (path in segmented) == (task == "segmentation")] or photos
    return [Listed(split_of(path), path, posixpath.basename(stem(path))) for path in wanted]


def offers(tree: Tree) -> list[Task | None]:
    present: dict[Task, object] = {"segmentation": _masks(tree), "detection": _box_files(tree)}
    return [*(task for task in present if present[task]), None] if any(present.values()) else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    frames = [frame for frame in _frames(tree, task) if frame.split != "test" or task is None]
    splits = {frame.split for frame in frames}
    categories = Categories(BOX_CLASSES, _OLDER_NAMES, _IGNORE_REGIONS)
    labels: dict[str, str | bytes] = {}
    attributes = {}
    for path in _box_files(tree) if task == "detection" or options.select else ():
        if task != "detection" or split_in_name(path) in (None, *splits):
            for record in read_records(tree.use(path), categories if task == "detection" else None, _ATTRIBUTES):
                key = posixpath.basename(stem(record.name))
                attributes[key], labels[key] = record.attributes, record.boxes
    if task == "segmentation":
        labels = {key: tree.locate(path) for key, path in _masks(tree).items() if split_of(path) in splits}

    if options.select:
        frames, labels = narrowed(frames, labels, selected(attributes, options.select, tree))
    if task is None:
        return unlabelled(tree, frames)
    reading = pair(tree, frames, labels, hint="Masks go with images/10k, and boxes with images/100k.")
    if task == "detection":
        reading.classes, reading.boxes = map_classes(list(categories.indices), options, str(tree)), unpack
    else:
        reading.classes, reading.masks = cityscapes_classes.decoder(options, str(tree))
    return reading


BDD100K = Format(offers, read, Rank.PUBLISHED, selects=True)
