"""A YOLO data.yaml, whose paths were often written for another machine. Its `download:` is never run."""

import posixpath
import re
from typing import Any, NamedTuple

from cl_ray.core.errors import ConfigError, DataError
from cl_ray.data.classes import class_name
from cl_ray.data.dataset import Problem
from cl_ray.data.formats.yolo_paths import Finder
from cl_ray.data.text import expecting
from cl_ray.data.tree import SPLIT_WORDS, Tree, split_of
from cl_ray.io import files
from cl_ray.io.documents import MAX_YAML_BYTES, parse_yaml

_USUAL_NAMES = re.compile(r"(^|/)data(set)?\.ya?ml$", re.IGNORECASE)


class Description(NamedTuple):
    tree: Tree
    """With the files that the YAML brings in from elsewhere."""
    names: list[str]
    images: list[tuple[str, str]]
    """The split and the path of each."""
    keypoints: bool
    problems: list[Problem]


def find(tree: Tree) -> list[str]:
    """The YAML files nearest the root that describe a dataset."""
    candidates = tree.documents(".yaml", ".yml")
    found = [path for path in candidates if path == tree.focus or _USUAL_NAMES.search(path)]
    found = found or [path for path in candidates[:20] if b"names" in files.read_bytes(tree.locate(path))]
    return [path for path in found if path.count("/") == min(path.count("/") for path in found)]


def read(tree: Tree) -> Description | None:
    found = find(tree)
    if not found:
        return None
    if len(found) > 1:
        raise DataError(f"{tree} has several dataset files: {', '.join(found[:5])}. Give the path of one as the data.")
    path, origin = found[0], tree.name(found[0])
    try:
        content = parse_yaml(files.read_bytes(tree.locate(path), MAX_YAML_BYTES), origin)
    except ConfigError as error:
        raise DataError(str(error)) from None
    if not isinstance(content, dict):
        raise DataError(f"{origin} should hold names, train and val.")
    content = {str(key).lower(): value for key, value in content.items()}

    finder = Finder(tree, posixpath.dirname(path), str(content.get("path") or ""))
    entries = [
        (SPLIT_WORDS[key], str(entry))
        for key, value in content.items()
        if key in SPLIT_WORDS and value
        for entry in (value if isinstance(value, list) else [value])
    ]
    images = [] if entries else [(split_of(image), image) for image in tree.images]
    for split, entry in entries:
        listed = finder.images(entry)
        if not listed:
            tried = ", ".join(finder.tried(entry))
            message = f"{origin} has {split}: {entry}, but no images are there. Tried {tried}."
            # Exports name a test folder whether or not they have one.
            finder.problems.append(Problem(origin, message, split != "test", "splits not found"))
        images += [(split, image) for image in listed]
    if entries and "test" not in dict(entries):
        images += [("test", image) for image in finder.test_images([image for _, image in images])]
    tree = Tree(tree.root, list(finder.paths.values()))
    return Description(
        tree, _names(content, origin), list(dict.fromkeys(images)), "kpt_shape" in content, finder.problems
    )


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
