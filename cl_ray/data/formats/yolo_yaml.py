"""A YOLO data.yaml, whose paths were often written for another machine. Its `download:` is never run."""

import dataclasses
import posixpath
import re
from contextlib import suppress
from typing import Any, NamedTuple

from cl_ray.core.errors import ConfigError, DataError
from cl_ray.data.classes import class_name
from cl_ray.data.dataset import Problem
from cl_ray.data.filenames import SPLIT_WORDS, split_in_words
from cl_ray.data.formats.yolo_paths import Finder
from cl_ray.data.text import expecting
from cl_ray.data.tree import Tree
from cl_ray.io import files
from cl_ray.io.documents import MAX_YAML_BYTES, parse_yaml

_USUAL_NAMES = re.compile(r"(^|/)data(set)?\.ya?ml$", re.IGNORECASE)
_NOT_SUBSETS = ("path", "names", "download", "images", "labels", "masks")


class Description(NamedTuple):
    tree: Tree
    """With the files that the YAML brings in from elsewhere."""
    names: list[str]
    images: list[tuple[str, str]] | None
    """The split and the path of each, if it lists them."""
    keypoints: bool
    problems: list[Problem]
    has_lists: bool
    """Whether list files name the images one by one."""


def find(tree: Tree) -> list[str]:
    """The YAML files nearest the root that describe a dataset."""
    candidates = tree.documents(".yaml", ".yml")
    found = [path for path in candidates if path == tree.focus or _USUAL_NAMES.search(path)]
    found = found or [path for path in candidates[:20] if b"names" in tree.head(path)]
    return [path for path in found if path.count("/") == min(path.count("/") for path in found)]


def read(tree: Tree) -> Description | None:
    if not (found := find(tree)):
        return None
    if len(found) > 1:
        raise DataError(f"{tree} has several dataset files: {', '.join(found[:5])}. Give the path of one as the data.")
    origin, content = tree.name(found[0]), _load(tree, found[0])
    names, keypoints = _names(content, origin), "kpt_shape" in content
    entries = [
        (key, str(entry))
        for key, value in content.items()
        if value and key not in _NOT_SUBSETS and (split_in_words(key) or _names_subset(key, value))
        for entry in (value if isinstance(value, list) else [value])
    ]
    if tree.labels_root or not entries:  # Separate labels name the images where they were on the tool's server.
        return Description(tree, names, None, keypoints, [], False)

    finder = Finder(tree, posixpath.dirname(found[0]), str(content.get("path") or ""))
    images = []
    for key, entry in (item for item in entries if item[0] in SPLIT_WORDS):
        split, listed = SPLIT_WORDS[key], finder.images(entry)
        if not listed:
            tried = ", ".join(finder.tried(entry))
            message = f"{origin} has {split}: {entry}, but no images are there. Tried {tried}."
            # Exports name a test folder whether or not they have one.
            finder.problems.append(Problem(origin, message, split != "test", "splits not found"))
        images += [(split, image) for image in listed]
    for key, entry in (item for item in entries if item[0] not in SPLIT_WORDS):
        known = {image for _, image in images}
        images += [(split_in_words(key) or "train", image) for image in finder.images(entry) if image not in known]
    if "test" not in dict(images) and "test" not in dict(entries):
        images += [("test", image) for image in finder.test_images([image for _, image in images])]
    tree = dataclasses.replace(tree, paths=list(finder.paths.values()), focus="")
    return Description(tree, names, list(dict.fromkeys(images)), keypoints, finder.problems, finder.has_lists)


def read_splits(tree: Tree) -> dict[str, str]:
    """The split of each image that a YAML beside masks lists. The masks can be read without it."""
    with suppress(DataError):
        if description := read(tree):
            return {path: split for split, path in reversed(description.images or ())}
    return {}


def read_class_names(tree: Tree) -> list[str]:
    found = find(tree)
    return _names(_load(tree, found[0]), tree.name(found[0])) if len(found) == 1 else []


def _names_subset(key: str, value: object) -> bool:
    """CVAT writes any subset as `night: night.txt`."""
    return isinstance(value, str) and key in re.split(r"[/\\]|\.txt$", value.lower())


def _load(tree: Tree, path: str) -> dict[str, Any]:
    try:
        content = parse_yaml(files.read_bytes(tree.use(path), MAX_YAML_BYTES), tree.name(path))
    except ConfigError as error:
        raise DataError(str(error)) from None
    if not isinstance(content, dict):
        raise DataError(f"{tree.name(path)} should hold names, train and val.")
    return {str(key).lower(): value for key, value in content.items()}


def _names(content: dict[str, Any], origin: str) -> list[str]:
    names = content.get("names") or []
    if isinstance(names, dict):
        numbered = {int(key): name for key, name in names.items() if str(key).isdecimal()}
        if sorted(numbered) != list(range(len(names))):
            raise DataError(f"{origin}: names should be numbered 0 to {len(names) - 1}, not {list(names)!r:.80}.")
        names = [numbered[index] for index in range(len(names))]
    if not isinstance(names, list):
        raise DataError(f"{origin}: names should be a list such as [car, person], not {names!r:.80}.")
    if names and str(content.get("nc") or len(names)) != str(len(names)):
        raise DataError(f"{origin} has nc: {content['nc']}, but {len(names)} names. Make them agree.")
    with expecting(origin, "a data.yaml"):
        return [class_name(name) for name in names]
