"""The files of a dataset, listed once, with a record of which were read and which were left out."""

import functools
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cl_ray.core.errors import DataError, redact
from cl_ray.data.filenames import is_image, natural, previews_among, stem
from cl_ray.io import archives, files

__all__ = ["LABELS", "Tree", "is_image", "is_one_file", "list_images", "once_per_tree", "stem"]

LABELS = "labels/"
"""Where the files of a separate tree of labels appear."""
_JUNK = re.compile(r"(^|/)(\.|__MACOSX/|@eaDir/|Thumbs\.db$|desktop\.ini$)", re.IGNORECASE)
_DOCUMENTS = (".yaml", ".yml", ".json", ".xml")
_HEAD_BYTES = 2**16
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Tree:
    root: str
    paths: list[str]
    """Relative to `root`, without junk. Those that a data.yaml brings in from elsewhere are absolute."""
    focus: str = ""
    """The file that the user named in place of its folder, such as one data.yaml of several."""
    labels_root: str = ""
    """Where the paths under LABELS really are, if the user gave the labels separately."""
    used: set[str] = field(default_factory=set)
    """The locations that were read."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each location that was not, as a plural phrase."""
    _heads: dict[str, bytes] = field(default_factory=dict, init=False)
    _results: dict[object, Any] = field(default_factory=dict, init=False)

    @classmethod
    def at(cls, location: str) -> "Tree":
        focus = ""
        if location.lower().endswith(".zip") and files.is_file(location):
            location += "!"
        elif not archives.split(location + "/")[0].lower().endswith(".zip") and files.is_file(location):
            location, focus = posixpath.split(location)
            if not focus.lower().endswith(_DOCUMENTS):
                return cls(location, [focus], focus)
            if posixpath.basename(location).lower() in ("annotations", "labels"):
                location, folder = posixpath.split(location)
                focus = f"{folder}/{focus}"
        return cls(location, [path for path in files.walk(location) if not _JUNK.search(path)], focus)

    def __str__(self) -> str:
        return redact(self.root.removesuffix("!"))

    @functools.cached_property
    def previews(self) -> set[str]:
        return previews_among([path for path in self.paths if is_image(path)])

    @functools.cached_property
    def images(self) -> list[str]:
        """Frames and masks, without previews."""
        return [path for path in self.paths if is_image(path) and path not in self.previews]

    def ending(self, *suffixes: str) -> list[str]:
        return sorted(path for path in self.paths if path.lower().endswith(suffixes))

    def documents(self, *suffixes: str) -> list[str]:
        """Files that may describe the dataset: the one that the user named, or else all of them."""
        return [path for path in self.ending(*suffixes) if self.focus in ("", path)]

    def locate(self, path: str) -> str:
        if self.labels_root and path.startswith(LABELS):
            return f"{self.labels_root}/{path.removeprefix(LABELS)}"
        return path if path.startswith("/") else f"{self.root}/{path}"

    def name(self, path: str) -> str:
        """How a message names a file."""
        return redact(self.locate(path))

    def use(self, path: str) -> str:
        """The location of a file that is about to be read."""
        location = self.locate(path)
        self.used.add(location)
        return location

    def leave_out(self, paths: Iterable[str], reason: str) -> None:
        for path in paths:
            self.left_out.setdefault(self.locate(path), reason)

    def head(self, path: str) -> bytes:
        """The start of a file, to recognise its format by. Without its zeros, UTF-16 matches too."""
        if path not in self._heads:
            with files.stream(self.locate(path)) as content:
                self._heads[path] = content.read(_HEAD_BYTES).replace(b"\0", b"")
        return self._heads[path]


def once_per_tree(function: Callable[[Tree], _Result]) -> Callable[[Tree], _Result]:
    """Recognising a format and reading it take the same steps. The result lives as long as the tree."""

    @functools.wraps(function)
    def remembered(tree: Tree) -> _Result:
        if function not in tree._results:
            tree._results[function] = function(tree)
        return tree._results[function]

    return remembered


def is_one_file(location: str) -> bool:
    return bool(archives.split(location)[1]) or (not location.lower().endswith(".zip") and files.is_file(location))


def list_images(location: str | os.PathLike[str]) -> list[str]:
    """One file, or the images under a folder, in a zip file or at a URI, in natural order."""
    location = files.locate(location)
    if is_one_file(location):
        return [location]
    tree = Tree.at(location)
    if not tree.images:
        raise DataError(f"{tree} holds no images.")
    return [tree.locate(path) for path in sorted(tree.images, key=natural)]
