"""Folders of images, with masks beside them or in a parallel folder."""

import csv
import functools
import posixpath
import re
from collections.abc import Iterable

from cl_ray.config import DataOptions, Task
from cl_ray.data.classes import ClassMap, map_classes
from cl_ray.data.dataset import MaskDecoder, Problem
from cl_ray.data.formats.base import Format, Frame, Reading, pair, unlabelled
from cl_ray.data.masks import IGNORE, ColorMasks, IndexMasks, indices
from cl_ray.data.text import read_lines, read_names
from cl_ray.data.tree import FILLER_WORDS, IMAGE_WORDS, LABEL_WORDS, SPLIT_WORDS, Tree, named_split, stem, words
from cl_ray.errors import DataError

_MASK_AFFIX = re.compile(r"[-_.](masks?|labels?|gt|seg|segmentation|train_id|(?-i:L))$|^(mask|label|gt)[-_]", re.I)
_IMAGE_AFFIX = re.compile(r"[-_.](image|img|rgb)$|^(image|img|rgb)[-_]", re.IGNORECASE)
_INNER_EXTENSION = re.compile(r"\.(jpe?g|png)$", re.IGNORECASE)
_HINT = "A mask has its image's name, in a folder such as masks/ or with a suffix such as _mask."


def sort_files(tree: Tree) -> tuple[list[Frame], list[Frame]]:
    """The frames and the masks. A frame and its mask have the same key."""
    photos = {stem(path) for path in tree.images if path.lower().endswith((".jpg", ".jpeg"))}
    frames, masks = [], []
    for path in tree.images:
        folder, name = posixpath.split(stem(path))
        split, place, role = _folder(folder)
        bare = _MASK_AFFIX.sub("", name)
        twin = path.lower().endswith(".png") and stem(path) in photos
        if role == "masks" or (path.lower().endswith((".png", ".bmp", ".tif", ".tiff")) and bare != name) or twin:
            masks.append(Frame(split, path, f"{split}/{place}/{_INNER_EXTENSION.sub('', bare)}"))
        else:
            frames.append(Frame(split, path, f"{split}/{place}/{name}"))
    keys = {mask.key for mask in masks}
    return [frame if frame.key in keys else _without_affix(frame) for frame in frames], masks


def file_key(path: str) -> str:
    """The same for images/train/a.jpg and train/annotations/a.xml."""
    folder, name = posixpath.split(stem(path))
    split, place, _ = _folder(folder)
    return f"{split}/{place}/{_INNER_EXTENSION.sub('', name)}"


def _without_affix(frame: Frame) -> Frame:
    place, name = posixpath.split(frame.key)
    return frame._replace(key=f"{place}/{_IMAGE_AFFIX.sub('', name)}")


@functools.lru_cache(maxsize=4096)
def _folder(folder: str) -> tuple[str, str, str | None]:
    """A folder's split, its path without the words for split and role, and its role."""
    folder = re.sub(r"(?<=train)annot|(?<=val)annot|(?<=test)annot", "_annot", folder)
    place, role = [], None
    for part in folder.split("/"):
        found = words(part)
        rest = [word for word in found if word not in {*IMAGE_WORDS, *LABEL_WORDS, *FILLER_WORDS, *SPLIT_WORDS}]
        if any(not word.isdigit() for word in rest) or rest == found:
            place.append(part)
            continue
        place += rest
        if LABEL_WORDS.intersection(found):
            role = "masks"
        elif IMAGE_WORDS.intersection(found):
            role = role or "images"
    return named_split(folder) or "train", "/".join(filter(None, place)), role


def offers(tree: Tree) -> list[Task | None]:
    frames, masks = sort_files(tree)
    is_voc = any("SegmentationClass/" in mask.path for mask in masks)
    return ["segmentation"] if frames and masks and not is_voc else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    frames, masks = sort_files(tree)
    labels: dict[str, str] = {}
    problems = []
    for mask in sorted(masks):
        if (first := labels.setdefault(mask.key, mask.path)) != mask.path:
            message = f"{tree.name(mask.path)} and {first} are masks of the same image. Remove one."
            problems.append(Problem(tree.name(mask.path), message))
    reading = pair(tree, frames, {key: tree.locate(path) for key, path in labels.items()}, hint=_HINT)
    reading.problems += problems
    reading.classes, reading.masks = mask_decoder(tree, options, *_listed_classes(tree))
    return reading


def mask_decoder(
    tree: Tree, options: DataOptions, own: list[str] | None, values: Iterable[int] = ()
) -> tuple[ClassMap, MaskDecoder]:
    if options.colors:
        colors = {name: color for name, color in options.colors.items() if name != "ignore"}
        if len(set(options.colors.values())) < len(options.colors):
            raise DataError("colors gives two classes the same colour, so they cannot be told apart.")
        classes = map_classes(list(colors), options, str(tree))
        ignored = {options.colors["ignore"]: IGNORE} if "ignore" in options.colors else {}
        return classes, ColorMasks(dict(zip(colors.values(), indices(classes), strict=True)) | ignored)

    classes = map_classes(own, options, str(tree))
    count = len(classes.targets)
    if not count:  # Only `cl-ray check` gets further without names: it counts the values as they are.
        meanings, expected = {value: value for value in range(256)}, "values over 255 need classes and values"
    else:
        given = list(options.values or values or range(count))
        if len(given) != count:
            raise DataError(f"values lists {len(given)} mask values, but {tree} has {count} classes.")
        meanings = dict(zip(given, indices(classes), strict=True))
        span = f"0-{count - 1}" if given == list(range(count)) else ", ".join(map(str, given))
        expected = f"there are {count} classes ({span})"
    return classes, IndexMasks(meanings | dict.fromkeys(options.ignore or (), IGNORE), expected, advise=True)


def _listed_classes(tree: Tree) -> tuple[list[str] | None, list[int]]:
    """Names and mask values from Roboflow's _classes.csv, or names from a classes.txt."""
    for path in tree.ending("_classes.csv"):
        rows = [row for row in csv.reader(read_lines(tree.locate(path))) if row and row[0].strip().isdecimal()]
        if not rows or any(len(row) != 2 or int(row[0]) > 65535 for row in rows):
            raise DataError(f"{tree.name(path)} should have a mask value and a name on each line, such as 1,road.")
        return [name.strip() for _, name in rows], [int(value) for value, _ in rows]
    return read_names(tree), []


def read_frames(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    frames, masks = sort_files(tree)
    return unlabelled(tree, frames or masks)


MASKS = Format(offers, read)
IMAGES = Format(lambda tree: [], read_frames)
