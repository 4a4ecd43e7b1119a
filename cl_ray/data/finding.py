"""Finding the image that a label file or a list names, though the files have moved since."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from urllib.parse import unquote

from cl_ray.data.filenames import canonical, image_stem, named_split, split_in_name, words
from cl_ray.data.roles import sort_files
from cl_ray.data.tree import Tree

_UPLOAD_PREFIX = re.compile(r"(^|(?<=/))[0-9a-f]{8}(-|__)(?=[^/]+$)")
"""Label Studio puts this before the names of uploaded files."""


class _Endings:
    """Paths by their last few parts. A lookup stays quick where a thousand folders each hold a frame_0.jpg."""

    def __init__(self, paths: Iterable[str], spell: Callable[[str], str]) -> None:
        self.spell = spell
        self.parts = {path: spell(path).split("/") for path in paths}
        self.by_depth: dict[int, dict[tuple[str, ...], list[str]]] = {}

    def longest_match(self, name: str) -> list[str]:
        parts, found = self.spell(name).split("/"), list[str]()
        for depth in range(1, len(parts) + 1):
            if len(found) == 1 or not (deeper := self._index(depth).get(tuple(parts[-depth:]))):
                break
            found = deeper
        return found

    def _index(self, depth: int) -> dict[tuple[str, ...], list[str]]:
        if depth not in self.by_depth:
            self.by_depth[depth] = defaultdict(list)
            for path, parts in self.parts.items():
                self.by_depth[depth][tuple(parts[-depth:])].append(path)
        return self.by_depth[depth]


class ImageFinder:
    def __init__(self, tree: Tree, images: Iterable[str] | None = None) -> None:
        self.tree, self.images = tree, None if images is None else list(images)
        self.exact = _Endings(tree.images if self.images is None else self.images, canonical)

    @functools.cached_property
    def by_stem(self) -> _Endings:
        """Frames whatever their extension and case. A mask must not stand in for its missing frame."""
        frames = [frame.path for frame in sort_files(self.tree)[0]] if self.images is None else self.images
        return _Endings(frames, lambda path: image_stem(path).casefold())

    def find(self, name: str, document: str, subset: str = "") -> list[str]:
        """The images that the most evidence points to. `document` is the file that names it, in `subset` if known."""
        name = name.replace("\\", "/")
        found = self.exact.longest_match(name) or self.by_stem.longest_match(name)
        found = found or self._as_uploaded(unquote(name))
        if len(found) < 2:
            return found
        split, subset_words = split_in_name(subset or document), set(words(subset or posixpath.basename(document)))

        def evidence(path: str) -> tuple[bool, int, int]:
            folder = posixpath.dirname(path)
            shared = posixpath.commonprefix([path.split("/"), document.split("/")])
            return named_split(folder) == split, len(shared), len(subset_words.intersection(words(folder)))

        ranks = [evidence(path) for path in found]
        best = max(ranks)
        return [path for path, rank in zip(found, ranks, strict=True) if rank == best]

    def _as_uploaded(self, name: str) -> list[str]:
        """Label Studio's name for a file has a prefix, and underscores in place of spaces."""
        bare = _UPLOAD_PREFIX.sub("", name)
        found = self.by_stem.longest_match(name) or self.by_stem.longest_match(bare)
        return found or (self.uploads.longest_match(bare) if bare != name else [])

    @functools.cached_property
    def uploads(self) -> _Endings:
        return _Endings(self.by_stem.parts, lambda path: re.sub(r"[^-\w./]", "", image_stem(path).replace(" ", "_")))
