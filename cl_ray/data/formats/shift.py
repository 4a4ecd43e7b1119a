"""SHIFT, straight from its zip files or unpacked."""

import csv
import posixpath
import re

from cl_ray.config import DataOptions, Task
from cl_ray.data.boxes import unpack
from cl_ray.data.classes import map_classes
from cl_ray.data.formats.base import Format, Listed, Rank, Reading, narrowed, pair, selected, unlabelled
from cl_ray.data.formats.scalabel import Categories, read_records
from cl_ray.data.masks import IGNORE, IndexMasks, indices
from cl_ray.data.text import expecting, read_lines
from cl_ray.data.tree import Tree
from cl_ray.io import files

# Mask ids 1 to 22; 0 is unlabelled.
MASK_CLASSES = (
    *("building", "fence", "other", "pedestrian", "pole", "road line", "road", "sidewalk", "vegetation", "vehicle"),
    *("wall", "traffic sign", "sky", "ground", "bridge", "rail track", "guard rail", "traffic light", "static"),
    *("dynamic", "water", "terrain"),
)
BOX_CLASSES = ("pedestrian", "car", "truck", "bus", "motorcycle", "bicycle")
_ATTRIBUTES = {"weather_coarse": "weather", "timeofday_coarse": "timeofday"}
_ATTRIBUTES |= {name: name for name in ("weather_fine", "timeofday_fine", "town")}
_VIEW = re.compile(r"/(?P<mini>mini)?(?P<split>train|val|test)/(?P<view>front|(left|right)_(45|90|stereo))/$")
_IMAGES = re.compile(r"(^|.*/)img(\.zip$|/)")
_MEMBER = re.compile(r"(?:^|/)([^/]+/\d{8})_[a-z]+_\w+\.(?:jpg|png)$")


def _views(tree: Tree) -> dict[str, dict[str, str]]:
    """The folders that hold one camera's frames of one split, with what their path says."""
    folders = {match[1] for path in tree.paths if (match := _IMAGES.match(path))}
    found = {folder: match for folder in sorted(folders) if (match := _VIEW.search(tree.locate(folder)))}
    whole = {match["split"] for match in found.values() if not match["mini"]}
    return {
        folder: {
            "split": match["split"],
            "view": match["view"],
            "shift": "continuous" if "/continuous/" in match.string else "discrete",
        }
        for folder, match in found.items()
        if not (match["mini"] and match["split"] in whole)  # minival is a part of val.
    }


def _members(tree: Tree, group: str) -> dict[str, str]:
    """The files of `img` or `semseg`, by sequence and frame number."""
    if f"{group}.zip" in tree.paths:
        tree.use(f"{group}.zip")
        paths = [f"{group}.zip!/{name}" for name in files.walk(tree.locate(f"{group}.zip!"))]
    else:
        paths = [path for path in tree.paths if path.startswith(f"{group}/")]
    return {match[1]: path for path in paths if (match := _MEMBER.search(path))}


def _sequences(location: str) -> dict[str, dict[str, str]]:
    with expecting(location, "SHIFT's seq.csv"):
        return {
            row["video"]: {name: row[key] for key in row if (name := _ATTRIBUTES.get(key.removeprefix("start_")))}
            for row in csv.DictReader(read_lines(location))
        }


def offers(tree: Tree) -> list[Task | None]:
    folders = _views(tree)
    marks: dict[Task, tuple[str, ...]] = {"segmentation": ("semseg.zip", "semseg/"), "detection": ("det_2d.json",)}
    starts = {task: tuple(folder + name for folder in folders for name in names) for task, names in marks.items()}
    tasks = [task for task in starts if any(path.startswith(starts[task]) for path in tree.paths)]
    return [*tasks, None] if folders else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    views, select = _views(tree), dict(options.select or {})
    for name, usual in (("view", "front"), ("shift", "discrete")):
        present = any(view[name] == usual for view in views.values())
        if wanted := select.pop(name, (usual,) if present else ()):
            views = {folder: views[folder] for folder in sorted(selected(views, {name: wanted}, tree))}

    categories = Categories(BOX_CLASSES)
    frames: list[Listed] = []
    labels: dict[str, str | bytes] = {}
    attributes: dict[str, dict[str, str]] = {}
    for folder, view in views.items():
        table, boxes = f"{folder}seq.csv", f"{folder}det_2d.json"
        images = _members(tree, f"{folder}img")
        frames += [Listed(view["split"], path, folder + key) for key, path in images.items()]
        if task == "segmentation":
            labels |= {folder + key: tree.locate(path) for key, path in _members(tree, f"{folder}semseg").items()}
        if boxes in tree.paths and (task == "detection" or (select and table not in tree.paths)):
            for record in read_records(tree.use(boxes), categories if task == "detection" else None, _ATTRIBUTES):
                key = folder + record.name.rpartition("_img_")[0]
                attributes[key] = record.attributes
                if task == "detection":
                    labels[key] = record.boxes
        if select and table in tree.paths:
            sequences = _sequences(tree.use(table))
            attributes |= {folder + key: sequences.get(posixpath.dirname(key), {}) for key in images}

    if select:
        frames, labels = narrowed(frames, labels, selected(attributes, select, tree))
    if task is None:
        return unlabelled(tree, frames)
    reading = pair(tree, frames, labels, hint="Download semseg.zip or det_2d.json for that split too.")
    if task == "detection":
        reading.classes, reading.boxes = map_classes(list(categories.indices), options, str(tree)), unpack
    else:
        reading.classes = map_classes(MASK_CLASSES, options, str(tree))
        meanings = dict(enumerate([IGNORE, *indices(reading.classes)]))
        reading.masks = IndexMasks(meanings, "SHIFT's ids are 0-22", red_channel=True)
    return reading


SHIFT = Format(offers, read, Rank.PUBLISHED, selects=True)
