"""Finding what a data.yaml points to, wherever the dataset has been moved since."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from cl_ray.data.dataset import Problem
from cl_ray.data.filenames import SPLIT_WORDS, canonical, is_image
from cl_ray.data.text import read_lines
from cl_ray.data.tree import Tree
from cl_ray.io import files

_LAST_IMAGES_FOLDER = re.compile(r"^(.*/|)(?:images|JPEGImages)/", re.IGNORECASE)


def labels_path(image: str) -> str:
    return _LAST_IMAGES_FOLDER.sub(r"\1labels/", image)


class Finder:
    """Looks beside the YAML for ever shorter endings of a path, and last where the path itself leads."""

    def __init__(self, tree: Tree, folder: str, prefix: str) -> None:
        self.tree, self.folder, self.prefix = tree, folder, prefix
        self.problems: list[Problem] = []
        self.paths: dict[str, str] = {}
        self.under: dict[str, list[str]] = defaultdict(list)
        self.brought: set[str] = set()
        self.has_lists = False
        self._add(tree.paths)

    def images(self, entry: str) -> list[str]:
        """The images in a folder, or in a list file."""
        for place in self._places(self._whole(entry), self.folder):
            other = re.sub(r"\b(val|valid)\b(?=/|$)", lambda word: "val" if word[0] == "valid" else "valid", place)
            if images := self.under.get(place) or self.under.get(other):
                return images
            if place in self.paths and place.lower().endswith(".txt"):
                return list(self._listed(self.paths[place]))
        return []

    def tried(self, entry: str) -> list[str]:
        return list(dict.fromkeys(map(self.tree.name, self._places(self._whole(entry), self.folder))))

    def test_images(self, listed: list[str]) -> list[str]:
        """Roboflow exports a test folder beside the others, which its older YAML files leave out."""
        folders = {posixpath.dirname(image) for image in listed}
        siblings = {re.sub(r"(^|/)(train|val|valid)(?=/|$)", r"\1test", folder) for folder in folders} - folders
        return [image for folder in sorted(siblings) for image in self.under.get(canonical(folder), ())]

    def _whole(self, entry: str) -> str:
        return posixpath.join(self.prefix, entry.replace("\\", "/")).replace("\\", "/")

    def _places(self, path: str, folder: str) -> Iterator[str]:
        parts = [part for part in canonical(path).split("/") if part not in ("", ".")] or ["."]
        # An ending without its split, such as `images`, could be another split's folder.
        last = max((index for index, part in enumerate(parts) if part.lower() in SPLIT_WORDS), default=len(parts) - 1)
        for start in range(last + 1):
            for base in dict.fromkeys((folder, self.folder, "")):
                place = posixpath.normpath(posixpath.join(base, *parts[start:]))
                if not place.startswith("..") and ":" not in parts[start]:
                    yield place
        if not files.is_remote(self.tree.root) and ":" not in path:
            place = files.locate(path, self.tree.locate(folder))
            self._bring_in(place)
            yield canonical(place)

    def _bring_in(self, place: str) -> None:
        """Add a local folder of images, or a listed file's folder, with its labels."""
        folder = posixpath.dirname(place) if is_image(place) else place
        if folder in self.brought or not os.path.exists(place):
            return
        self.brought.add(folder)
        if os.path.isfile(folder):
            self._add([folder])
        for location in filter(os.path.isdir, {folder, labels_path(folder + "/").rstrip("/")}):
            self._add(f"{location}/{path}" for path in Tree.at(location).paths)

    def _add(self, paths: Iterable[str]) -> None:
        for path in paths:
            if canonical(path) in self.paths:
                continue
            self.paths[canonical(path)] = path
            parts = canonical(path).split("/") if is_image(path) and path not in self.tree.previews else []
            for depth in range(path.startswith("/"), len(parts)):
                self.under["/".join(parts[:depth]) or "."].append(path)

    def _listed(self, path: str) -> Iterator[str]:
        origin, self.has_lists = self.tree.name(path), True
        for line in read_lines(self.tree.use(path)):
            places = self._places(line.strip('"').replace("\\", "/"), posixpath.dirname(path))
            if image := next((self.paths[place] for place in places if place in self.paths), None):
                yield image
            else:
                self.problems.append(
                    Problem(
                        origin,
                        f"{origin} lists {line}, which is not under {self.tree}.",
                        kind="listed images that are missing",
                    )
                )
