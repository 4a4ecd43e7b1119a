"""KITTI's objects, tracking and semantic benchmarks, and the tools that write its label text."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError, redact
from cl_ray.data.classes import class_name
from cl_ray.data.filenames import split_of, stem
from cl_ray.data.formats import cityscapes_classes
from cl_ray.data.formats.base import Format, Rank, Reading, pair, unlabelled
from cl_ray.data.formats.drawings import DrawnFrames, DrawnImage, from_documents, from_files, read_drawn
from cl_ray.data.formats.label_files import Paired, by_key, in_splits, matched
from cl_ray.data.formats.mask_options import read_masks
from cl_ray.data.legends import find_legend
from cl_ray.data.roles import Listed, sort_files
from cl_ray.data.shapes import Drawing, Shape
from cl_ray.data.text import MAX_TEXT_BYTES, decode_lines, is_name_file, some
from cl_ray.data.tree import Tree
from cl_ray.io import files

_NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"
# The class, truncation, occlusion and angle; the box; then seven numbers in 3D, and perhaps a score.
_LINE = re.compile(rf"(?:(\d+)\s+-?\d+\s+)?([^\W\d][^\s:]*(?:\s+[^\W\d]\S*)*)((?:\s+{_NUMBER}){{14,15}})")
_OTHER_DATA = re.compile(r"(^|/)(calib|oxts|planes|ImageSets|devkit\w*|mapping)/")
_HINT = "The labels of image_2/000000.png are in label_2/000000.txt."


def is_kitti(line: str) -> bool:
    return len(line) < 500 and bool(_LINE.fullmatch(line))


def _objects(location: str) -> Iterator[tuple[int | None, Shape | None]]:
    """Each line's frame, in a tracking file, and its object. A DontCare region has none."""
    name = redact(location)
    for number, line in enumerate(decode_lines(files.read_bytes(location, MAX_TEXT_BYTES), name), start=1):
        if not line or line.startswith("#"):
            continue
        try:
            if len(line) >= 500 or not (match := _LINE.fullmatch(line)):
                raise ValueError
            truncated, _, _, x1, y1, x2, y2 = (float(value.replace(",", ".")) for value in match[3].split()[:7])
            if not -1 <= truncated <= 2:  # A number in the class's name would shift the columns.
                raise ValueError
        except ValueError:
            raise DataError(
                f"{name}, line {number}: {line!r:.60} is not a class and 14 numbers, as in KITTI."
            ) from None
        shape = None if match[2] == "DontCare" else Shape(class_name(match[2]), (x1, y1, x2, y2))
        yield int(match[1]) if match[1] else None, shape


def _drawing(objects: list[Shape | None]) -> Drawing:
    return Drawing([shape for shape in objects if shape], (0, 0), ["DontCare regions"] * objects.count(None))


def _frames(tree: Tree) -> list[Listed]:
    """The left colour camera's, where there are several."""
    frames = sort_files(tree)[0]
    return [frame for frame in frames if re.search(r"(^|/)image_0?2/", frame.path)] or frames


def _texts(tree: Tree) -> tuple[list[str], bool]:
    """The label files, and whether each is of a whole sequence."""
    paths = [path for path in tree.ending(".txt") if not (_OTHER_DATA.search(path) or is_name_file(path))]
    paths = [path for path in paths if re.search(r"(^|/)label_0?2/", path)] or paths
    lines = {
        path: tree.head(path)[:500].decode("utf-8-sig", "replace").strip().split("\n")[0] for path in some(paths, 20)
    }
    found = [match for line in lines.values() if (match := _LINE.fullmatch(line.strip()))]
    return paths if found else [], bool(found and found[0][1])


def _sequences(tree: Tree, paths: list[str]) -> DrawnFrames:
    frames = defaultdict(list)
    for frame in _frames(tree):
        frames[frame.split, posixpath.basename(posixpath.dirname(frame.path))].append(frame.path)
    documents = {}
    for path in paths:
        objects = defaultdict(list)
        for number, shape in _objects(tree.use(path)):
            objects[f"{number or 0:06}"].append(shape)
        images = frames[split_of(path), posixpath.basename(stem(path))]
        documents[path] = [DrawnImage(image, _drawing(objects[posixpath.basename(stem(image))])) for image in images]
    return from_documents(tree, documents)


def _masks(tree: Tree) -> Paired | None:
    """KITTI's own have Cityscapes' label ids. CVAT's export has only colours, and a list of them."""
    if not any("image_2/" in path for path in tree.paths):
        return None
    for folder in ("semantic", "semantic_rgb"):
        masks = [mask for mask in sort_files(tree)[1] if f"/{folder}/" in f"/{mask.path}"]
        if masks and (frames := [frame for frame in _frames(tree) if "image_2/" in frame.path]):
            return matched(tree, frames, masks, "masks")
    return None


def read_semantic(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    if task is None or not (found := _masks(tree)):
        return unlabelled(tree, _frames(tree))
    masks = in_splits(tree, found)
    if find_legend(tree) or options.colors or options.values:
        return read_masks(tree, options, masks, _HINT)
    reading = pair(tree, masks.frames, {key: tree.locate(path) for key, path in masks.labels.items()})
    reading.problems += masks.problems
    reading.classes, reading.masks = cityscapes_classes.decoder(options, str(tree), label_ids=True)
    return reading


def read_objects(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    paths, is_tracking = _texts(tree)
    if is_tracking:
        return read_drawn(tree, options, task, _sequences(tree, paths))
    paired = by_key(tree, paths, _frames(tree))
    keys = {frame.key for frame in paired.frames}
    folders = {posixpath.dirname(path) for key, path in paired.labels.items() if key in keys}
    labels = {key: path for key, path in paired.labels.items() if posixpath.dirname(path) in folders}
    paired = in_splits(tree, paired._replace(labels=labels))
    labels = {key: path for key, path in paired.labels.items() if tree.locate(path) not in tree.used}  # Not the lists.
    drawn = from_files(tree, paired.frames, labels, lambda file: _drawing([shape for _, shape in _objects(file)]))
    drawn.problems += paired.problems
    return read_drawn(tree, options, task, drawn, hint=_HINT)


KITTI = Format(lambda tree: ["detection"] if _texts(tree)[0] else [], read_objects, Rank.TOOL)
KITTI_SEMANTIC = Format(lambda tree: ["segmentation", None] if _masks(tree) else [], read_semantic, Rank.PUBLISHED)
