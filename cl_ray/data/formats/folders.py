"""Folders of images, with masks beside them or in a parallel folder."""

import csv
import functools
import posixpath
import re

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError
from cl_ray.data.dataset import Problem
from cl_ray.data.formats.base import Format, Listed, Reading, pair, unlabelled
from cl_ray.data.formats.mask_options import mask_decoder
from cl_ray.data.text import read_lines, read_names
from cl_ray.data.tree import FILLER_WORDS, IMAGE_WORDS, LABEL_WORDS, SPLIT_WORDS, Tree, named_split, stem, words

_MASK_AFFIX = re.compile(r"[-_.](masks?|labels?|gt|seg|segmentation|train_id)$|^(mask|label|gt)[-_]", re.IGNORECASE)
_MASK_FOLDER_AFFIX = re.compile(_MASK_AFFIX.pattern + "|_L$", re.IGNORECASE)  # Elsewhere, _L is a left camera.
_IMAGE_AFFIX = re.compile(r"[-_.](image|img|rgb)$|^(image|img|rgb)[-_]", re.IGNORECASE)
_INNER_EXTENSION = re.compile(r"\.(jpe?g|png)$", re.IGNORECASE)
_LOSSLESS = (".png", ".bmp", ".tif", ".tiff")
_HINT = "A mask has its image's name, in a folder such as masks/ or with a suffix such as _mask."


def sort_files(tree: Tree) -> tuple[list[Listed], list[Listed]]:
    """The frames and the masks. A frame and its mask have the same key."""
    photos = {stem(path) for path in tree.images if path.lower().endswith((".jpg", ".jpeg"))}
    frames: list[Listed] = []
    masks: list[Listed] = []
    for path in tree.images:
        folder, name = posixpath.split(stem(path))
        split, _, role = _folder(folder)
        marked = _MASK_AFFIX.search(name) or (role is None and stem(path) in photos)
        is_mask = role == "masks" or (marked and path.lower().endswith(_LOSSLESS))
        (masks if is_mask else frames).append(Listed(split, path, file_key(path)))
    masks = _matched(masks, frames, _MASK_FOLDER_AFFIX)
    return _matched(frames, masks, _IMAGE_AFFIX), masks


def _matched(files: list[Listed], partners: list[Listed], affix: re.Pattern[str]) -> list[Listed]:
    """Where the whole name has no partner, the name without its affix may."""
    keys = {partner.key for partner in partners}

    def bare(key: str) -> str:
        place, _, name = key.rpartition("/")
        return f"{place}/{_INNER_EXTENSION.sub('', affix.sub('', name))}"

    return [file if file.key in keys else file._replace(key=bare(file.key)) for file in files]


def file_key(path: str) -> str:
    """The same for images/train/a.jpg and train/annotations/a.xml."""
    folder, name = posixpath.split(stem(path))
    split, place, _ = _folder(folder)
    return f"{split}/{place}/{_INNER_EXTENSION.sub('', name)}"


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
    # A few pictures that are named like masks, and belong to no image, do not make a dataset.
    is_likely = len(masks) * 2 >= len(frames) > 0 or {mask.key for mask in masks} & {frame.key for frame in frames}
    return ["segmentation"] if is_likely and not is_voc else []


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
