"""The files of a dataset, listed once, and what their names say."""

import functools
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from cl_ray.core.errors import DataError, redact
from cl_ray.io import archives, files

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# HEIC cannot be decoded, but is listed so that the user is told.
_IMAGE = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|tiff?|gif|p[pg]m|avif|heic)$", re.IGNORECASE)
_JUNK = re.compile(r"(^|/)(\.|__MACOSX/|@eaDir/|Thumbs\.db$|desktop\.ini$)", re.IGNORECASE)


@dataclass(frozen=True)
class Tree:
    root: str
    paths: list[str]
    """Relative to `root`, without junk. Those that a data.yaml brings in from elsewhere are absolute."""
    focus: str = ""
    """The file that the user named in place of its folder, such as one data.yaml of several."""

    @classmethod
    def at(cls, location: str) -> "Tree":
        focus = ""
        if location.lower().endswith(".zip") and files.is_file(location):
            location += "!"
        elif not archives.split(location + "/")[0].lower().endswith(".zip") and files.is_file(location):
            location, focus = posixpath.split(location)
            if not focus.lower().endswith((".yaml", ".yml", ".json")):
                return cls(location, [focus], focus)
            if posixpath.basename(location).lower() in ("annotations", "labels"):
                location, folder = posixpath.split(location)
                focus = f"{folder}/{focus}"
        return cls(location, [path for path in files.walk(location) if not _JUNK.search(path)], focus)

    def __str__(self) -> str:
        return redact(self.root.removesuffix("!"))

    @functools.cached_property
    def images(self) -> list[str]:
        return [path for path in self.paths if is_image(path)]

    def ending(self, *suffixes: str) -> list[str]:
        return sorted(path for path in self.paths if path.lower().endswith(suffixes))

    def documents(self, *suffixes: str) -> list[str]:
        """Files that may describe the dataset: the one that the user named, or else all of them."""
        return [path for path in self.ending(*suffixes) if self.focus in ("", path)]

    def locate(self, path: str) -> str:
        return path if path.startswith("/") else f"{self.root}/{path}"

    def name(self, path: str) -> str:
        """How a message names a file."""
        return redact(self.locate(path))


def list_images(location: str | os.PathLike[str]) -> list[str]:
    return list_files(location, is_image, "images")


def list_files(location: str | os.PathLike[str], is_wanted: Callable[[str], bool], kind: str) -> list[str]:
    """One file, or the wanted ones under a folder, in a zip file or at a URI, in natural order."""
    location = files.locate(location)
    if archives.split(location)[1] or (not location.lower().endswith(".zip") and files.is_file(location)):
        return [location]
    tree = Tree.at(location)
    if not (paths := sorted(filter(is_wanted, tree.paths), key=natural)):
        raise DataError(f"{tree} holds no {kind}.")
    return list(map(tree.locate, paths))


def is_image(path: str) -> bool:
    return bool(_IMAGE.search(path))


def natural(path: str) -> tuple[str, str]:
    """A sort key that puts frame9 before frame10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), canonical(path).casefold()), path


def canonical(path: str) -> str:
    """macOS spells accents in file names differently from the text files that list them."""
    return unicodedata.normalize("NFC", path)


def stem(path: str) -> str:
    """The path without its extension."""
    return canonical(posixpath.splitext(path)[0])


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.lower())


def split_of(path: str) -> str:
    """The split that a file's folders name, such as `valid` or `train2017`. Without one it is for training."""
    return named_split(posixpath.dirname(path)) or "train"


def split_in_name(path: str) -> str | None:
    """The split of a file such as instances_val2017.json, by its name or else its folders."""
    named = {SPLIT_WORDS[word] for word in words(posixpath.basename(path)) if word in SPLIT_WORDS}
    return named.pop() if len(named) == 1 else named_split(posixpath.dirname(path))


@functools.lru_cache(maxsize=4096)
def named_split(folder: str) -> str | None:
    """A folder called just `val` outranks one such as `train_val_data` or `test_drive`."""
    parts = [words(part) for part in folder.split("/")]
    for part in sorted(parts, key=lambda part: sum(not word.isdigit() for word in part)):
        named = {SPLIT_WORDS[word] for word in part if word in SPLIT_WORDS}
        if len(named) == 1 and all(word in SPLIT_WORDS or word in _BESIDE_SPLIT or word.isdigit() for word in part):
            return named.pop()
    return None


IMAGE_WORDS = {"image", "images", "img", "imgs", "rgb", "frames", "photos", "jpegimages"}
LABEL_WORDS = {"mask", "masks", "label", "labels", "ann", "anns", "annot", "annotation", "annotations", "gt", "seg"}
LABEL_WORDS |= {"segmentation", "segmentations", "semantic", "groundtruth", "segmentationclass", "segmentationobject"}
FILLER_WORDS = {"dir", "set", "data", "split"}
_BESIDE_SPLIT = IMAGE_WORDS | LABEL_WORDS | FILLER_WORDS
