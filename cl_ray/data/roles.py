"""Telling frames from masks by their names, and the key that a frame shares with its label."""

import dataclasses
import functools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cl_ray.core.errors import DataError
from cl_ray.data.filenames import (
    FILLER_WORDS,
    IMAGE_WORDS,
    LABEL_WORDS,
    SPLIT_WORDS,
    canonical,
    named_split,
    split_of,
    stem,
    words,
)
from cl_ray.data.tree import LABELS, Tree, is_one_file, once_per_tree

BRUSH_FILE = re.compile(r"(?:^|/)task-(\d+)-annotation-(\d+)-by-[^-/]*-[^-/]+-([^/]+)-\d+\.(?:png|npy)$")
"""One region of Label Studio's brush export: its task, its annotation and its class."""
LABEL_TEXT = (".txt", ".xml", ".json")
_MASK_AFFIX = re.compile(
    r"[-_.](masks?|labels?|gt|seg|segmentation|train_id|label(train)?ids)$|^(mask|label|gt)[-_]", re.IGNORECASE
)
_MASK_FOLDER_AFFIX = re.compile(_MASK_AFFIX.pattern + "|_L$", re.IGNORECASE)  # Elsewhere, _L is a left camera.
_IMAGE_AFFIX = re.compile(r"[-_.](image|img|rgb)$|^(image|img|rgb)[-_]", re.IGNORECASE)
_INNER_EXTENSION = re.compile(r"\.(jpe?g|png)$", re.IGNORECASE)
_LAST_WORD = re.compile(r"[-_. ][^\W\d_][^\W_]*$")
_NOT_CLASSES = re.compile(r"colou?r|instance|panoptic|watershed|invalid|depth", re.IGNORECASE)
_LOSSLESS = (".png", ".bmp", ".tif", ".tiff")
_MASK_WORDS = {"mask", "masks", "label", "labels", "gt", "seg", "annotations"}
_KNOWN_WORDS = {*IMAGE_WORDS, *LABEL_WORDS, *FILLER_WORDS, *SPLIT_WORDS}


class Listed(NamedTuple):
    split: str
    path: str
    key: str
    """What its label is filed under."""


@once_per_tree
def sort_files(tree: Tree) -> tuple[list[Listed], list[Listed]]:
    """The frames and the masks. A frame and its mask have the same key."""
    folders = {canonical(path.rpartition("/")[0]) for path in tree.images}
    frames, masks = _by_role(tree, _parallel_folders(folders))
    if not frames and len(folders) > 1:  # A folder round everything, such as segmentation/, marks no masks.
        shared = len(posixpath.commonprefix([folder.split("/") for folder in folders]))
        inner = {folder: "/".join([split_of(folder + "/"), *folder.split("/")[shared:]]) for folder in folders}
        if all(within := _by_role(tree, inner)):
            frames, masks = within
    if not masks:
        return frames, masks
    bare_masks = _matched(masks, frames, _MASK_FOLDER_AFFIX)
    bare_frames = _matched(frames, bare_masks, _IMAGE_AFFIX)
    if {frame.key for frame in bare_frames} & {mask.key for mask in bare_masks}:
        return bare_frames, bare_masks
    return _without_suffixes(frames, masks) or (bare_frames, bare_masks)


def _by_role(tree: Tree, aliases: dict[str, str]) -> tuple[list[Listed], list[Listed]]:
    """`aliases` has plainer names for some folders."""
    photos = {stem(path) for path in tree.images if path.lower().endswith((".jpg", ".jpeg"))}
    frames: list[Listed] = []
    masks: list[Listed] = []
    for path in tree.images:
        folder, name = posixpath.split(stem(path))
        split, place, role = _folder(aliases.get(folder, folder))
        marked = _MASK_AFFIX.search(name) or (role is None and stem(path) in photos) or BRUSH_FILE.search(path)
        is_mask = role == "masks" or (marked and path.lower().endswith(_LOSSLESS))
        (masks if is_mask else frames).append(Listed(split, path, f"{split}/{place}/{_INNER_EXTENSION.sub('', name)}"))
    return frames, masks


def is_named_as_mask(path: str) -> bool:
    folder, name = posixpath.split(stem(path))
    return _folder(folder)[2] == "masks" or bool(_MASK_AFFIX.search(name))


def file_key(path: str) -> str:
    """The same for images/train/a.jpg and train/annotations/a.xml."""
    folder, name = posixpath.split(stem(path))
    split, place, _ = _folder(folder)
    return f"{split}/{place}/{_INNER_EXTENSION.sub('', name)}"


def with_labels(data: Tree, location: str) -> Tree:
    """The frames of `data`, with the label files at `location` in place of its own."""
    if is_one_file(location) and not location.lower().endswith((".yaml", ".yml")):
        folder, name = posixpath.split(location)
        labels = Tree(folder, [name], name)
    else:
        labels = Tree.at(location)
    if not labels.paths:
        raise DataError(f"{labels}, given as labels, is empty or does not exist.")

    inside = labels.root + "/" if labels.root != data.root else "\0"
    own = [path for path in data.paths if not data.locate(path).startswith(inside) and data.locate(path) != location]
    replaced = {mask.path for mask in sort_files(data)[1]}
    replaced |= {
        path for path in own if path.lower().endswith((*LABEL_TEXT, ".yaml", ".yml")) or path.startswith(LABELS)
    }
    described = {stem(path) for path in labels.ending(*LABEL_TEXT)}
    copies = {
        path
        for path in labels.images
        if stem(path) in described
        or _folder(posixpath.dirname(path))[2] == "images"
        or not path.lower().endswith(_LOSSLESS)
    }
    data.leave_out(replaced.intersection(own), "label files that the given labels replace")
    data.left_out.update({labels.locate(path): "images that came with the given labels" for path in copies})
    paths = [path for path in own if path not in replaced]
    paths += [LABELS + path for path in labels.paths if path not in copies]
    return dataclasses.replace(data, paths=paths, focus=labels.focus and LABELS + labels.focus, labels_root=labels.root)


def _parallel_folders(folders: set[str]) -> dict[str, str]:
    """Plain names for pairs such as night_masks and night_images, or night. Alone, road_labels may be a project."""
    twins: dict[str, dict[str, str]] = defaultdict(dict)
    for folder in folders:
        parent, _, name = folder.rpartition("/")
        found = words(name)
        subject = "_".join(word for word in found if word not in _KNOWN_WORDS)
        if _folder(name)[1] == name:  # Its words are not all known.
            role = "masks" if _MASK_WORDS.intersection(found) else "images"
            plain = posixpath.join(parent, *(word for word in found if word in SPLIT_WORDS), subject)
            twins[plain][folder] = f"{plain}/{role}"
    is_pair = {plain: len(set(twin.values())) == len(twin) == 2 for plain, twin in twins.items()}
    return {folder: alias for plain, twin in twins.items() if is_pair[plain] for folder, alias in twin.items()}


def _matched(files: list[Listed], partners: list[Listed], affix: re.Pattern[str]) -> list[Listed]:
    """Where the whole name has no partner, the name without its affix may."""
    keys = {partner.key for partner in partners}

    def bare(key: str) -> str:
        place, _, name = key.rpartition("/")
        return f"{place}/{_INNER_EXTENSION.sub('', affix.sub('', name))}"

    return [file if file.key in keys else file._replace(key=bare(file.key)) for file in files]


def _without_suffixes(frames: list[Listed], masks: list[Listed]) -> tuple[list[Listed], list[Listed]] | None:
    """Pairs such as a_sat.jpg and a_gtFine_labelIds.png, by the two suffixes that pair the most files."""
    frame_suffixes = defaultdict(list)
    for frame in frames:
        for key, suffix in _cuts(frame.key):
            frame_suffixes[key].append(suffix)
    votes = Counter(
        (frame_suffix, suffix)
        for mask in masks
        for key, suffix in _cuts(mask.key)
        for frame_suffix in frame_suffixes.get(key, ())[:8]
        if not (frame_suffix and suffix.startswith(_LAST_WORD.sub("", frame_suffix) or "/"))
    )

    def merit(pair: tuple[str, str]) -> tuple[bool, int, int]:
        return not _NOT_CLASSES.search(pair[1]), votes[pair], -len(_LAST_WORD.sub("", pair[0]))

    ranked = sorted(votes, key=merit, reverse=True)
    if not ranked or (len(ranked) > 1 and merit(ranked[0]) == merit(ranked[1])):  # Such as a_left and a_right.
        return None
    frame_suffix, mask_suffix = ranked[0]
    return (
        [frame._replace(key=frame.key.removesuffix(frame_suffix)) for frame in frames],
        [mask._replace(key=mask.key.removesuffix(mask_suffix)) for mask in masks if mask.key.endswith(mask_suffix)],
    )


def _cuts(key: str) -> Iterator[tuple[str, str]]:
    """The key less none to three of its last words, each time with the part that was cut."""
    rest = key
    for _ in range(4):
        yield rest, key[len(rest) :]
        if not (word := _LAST_WORD.search(rest)):
            return
        rest = rest[: word.start()]


@functools.lru_cache(maxsize=4096)
def _folder(folder: str) -> tuple[str, str, str | None]:
    """A folder's split, its path without the words for split and role, and its role."""
    place, role = [], None
    for part in folder.split("/"):
        found = [word for word in words(part) if word != "default"]  # CVAT's name for no subset.
        rest = [word for word in found if word not in _KNOWN_WORDS]
        if any(not word.isdigit() for word in rest) or (found and rest == found):
            place.append(part)
            continue
        place += rest
        if LABEL_WORDS.intersection(found):
            role = "masks"
        elif IMAGE_WORDS.intersection(found):
            role = role or "images"
    return named_split(folder) or "train", "/".join(filter(None, place)), role
