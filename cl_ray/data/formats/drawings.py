"""What the readers of drawn labels share: finding each drawing's image, and making boxes or masks of it."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError, redact
from cl_ray.data.boxes import pack, unpack
from cl_ray.data.classes import BACKGROUND, ClassMap, background_of, map_classes, map_mask_classes
from cl_ray.data.dataset import Problem
from cl_ray.data.filenames import canonical, split_in_name, split_in_words, split_of
from cl_ray.data.finding import ImageFinder
from cl_ray.data.formats.base import Listed, Reading, pair
from cl_ray.data.masks import IGNORE, indices
from cl_ray.data.shapes import Drawing, PaintedMasks
from cl_ray.data.subsets import assign_splits
from cl_ray.data.text import expecting
from cl_ray.data.tree import Tree
from cl_ray.io import files

UNLABELLED = "__ignore__"
"""LabelMe's label for a region that is neither learned nor scored."""


class DrawnImage(NamedTuple):
    """One image of a file that labels many."""

    name: str
    drawing: Drawing
    subset: str = ""


@dataclass
class DrawnFrames:
    """Frames, and the drawings that are filed under their keys."""

    frames: list[Listed] = field(default_factory=list)
    drawings: dict[str, Drawing] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The location of each drawing that has a file of its own."""
    problems: list[Problem] = field(default_factory=list)


def usual_tasks(drawings: Iterable[Drawing]) -> list[Task | None]:
    """Segmentation goes first where most shapes are outlines, and is not offered where none is."""
    kinds = Counter(shape.has_outline for drawing in drawings for shape in drawing.shapes)
    if not kinds[True]:
        return ["detection"]
    return ["segmentation", "detection"] if kinds[True] >= kinds[False] else ["detection", "segmentation"]


def from_files(
    tree: Tree, frames: list[Listed], labels: Mapping[str, str], parse: Callable[[str], Drawing]
) -> DrawnFrames:
    """`labels` has the path of each key's file. Every file that cannot be read is reported."""

    def attempt(location: str) -> Drawing | Problem:
        try:
            return parse(location)
        except DataError as error:
            return Problem(redact(location), str(error))

    drawn = DrawnFrames(frames, files={key: tree.use(path) for key, path in labels.items()})
    with ThreadPoolExecutor(16) as pool:
        parsed = (pool.map if any(map(files.is_remote, drawn.files.values())) else map)(attempt, drawn.files.values())
        for key, item in zip(labels, parsed, strict=True):
            drawn.drawings[key] = item if isinstance(item, Drawing) else Drawing([])
            drawn.problems += [item] if isinstance(item, Problem) else []
    return drawn


def from_documents(tree: Tree, documents: Mapping[str, Sequence[DrawnImage]]) -> DrawnFrames:
    """Match the entries of files that each label many images, by path, to the images under the tree."""
    finder, drawn = ImageFinder(tree), DrawnFrames()
    in_splits: set[str] = set()
    for path in sorted(documents, key=lambda path: split_in_name(path) is None):
        origin = tree.name(path)
        listed = [(entry, finder.find(entry.name, path, entry.subset)) for entry in documents[path]]
        images = {found[0] for _, found in listed if found}
        if not images:  # One archive holds the labels of splits that are not downloaded.
            tree.leave_out([path], "labels without images")
            drawn.problems.append(Problem.counted(origin, "splits not found", f"lists no image that is under {tree}"))
        elif split_in_name(path) is None and images & in_splits:
            tree.leave_out([path], "label files that the splits were cut from")
        else:
            in_splits |= images if split_in_name(path) else set()
            _add_entries(tree, path, listed, drawn)

    if all(split_in_name(path) is None for path in documents):
        drawn.frames, problems = assign_splits(tree, drawn.frames, drawn.drawings) or (drawn.frames, [])
        drawn.problems += problems
        drawn.drawings = {key: item for key, item in drawn.drawings.items() if _is_kept(tree, key)}
    _withhold_empty_test(tree, drawn)
    used = {frame.path for frame in drawn.frames}
    folders = set(map(posixpath.dirname, used))
    for image in tree.images:
        if image not in used and posixpath.dirname(image) in folders and tree.locate(image) not in tree.left_out:
            tree.leave_out([image], "images without labels")
            detail = "is in no annotation file, so it is left out"
            drawn.problems.append(Problem.counted(tree.locate(image), "images without labels", detail))
    return drawn


def _is_kept(tree: Tree, key: str) -> bool:
    return tree.locate(key.partition("/")[2]) not in tree.left_out


def _add_entries(tree: Tree, path: str, listed: list[tuple[DrawnImage, list[str]]], drawn: DrawnFrames) -> None:
    origin = tree.name(path)
    for (name, drawing, subset), found in listed:
        split = split_in_words(subset) or split_in_name(path) or split_of(found[0] if found else "")
        key = f"{split}/{found[0]}" if found else f"{origin}: {name}"
        if len(found) > 1:
            message = f"{origin} lists {name}, which could be {' or '.join(found[:3])}. Keep one of them."
            drawn.problems.append(Problem(origin, message, kind="ambiguous names"))
        elif key in drawn.drawings:
            message = f"{origin} lists {name}, which already has labels. Keep one of them."
            drawn.problems.append(Problem(origin, message, kind="images labelled twice"))
        drawn.drawings[key] = drawing
        drawn.frames += [Listed(split, image, key) for image in found[:1]]


def _withhold_empty_test(tree: Tree, drawn: DrawnFrames) -> None:
    """A test split with no shape at all has not been labelled. It is not a set of empty scenes."""
    test = [frame for frame in drawn.frames if frame.split == "test"]
    if len(test) < len(drawn.frames) and not any(drawn.drawings[frame.key].shapes for frame in test):
        tree.leave_out((frame.path for frame in test), "test images without labels")
        drawn.frames = [frame for frame in drawn.frames if frame.split != "test"]
        for frame in test:
            drawn.drawings.pop(frame.key, None)


def read_drawn(
    tree: Tree,
    options: DataOptions,
    task: Task | None,
    drawn: DrawnFrames,
    names: Sequence[str] = (),
    *,
    background: bool = False,
    partial: bool = False,
    hint: str = "",
) -> Reading:
    """`names` are the classes that the files declare. Any others follow in alphabetical order. See `pair` too."""
    used = {shape.label for drawing in drawn.drawings.values() for shape in drawing.shapes}
    names = [name for name in dict.fromkeys([*names, *sorted(used)]) if name != UNLABELLED]
    # macOS and Windows encode one accent in two ways.
    spelling = {name: canonical(name) if canonical(name) in names else name for name in names}
    names = list(dict.fromkeys(spelling.values()))
    labels: dict[str, bytes] = {}
    problems = list(drawn.problems)
    images = {frame.key: tree.locate(frame.path) for frame in drawn.frames}
    positions = {name: position for position, name in enumerate(names)}
    index = {label: positions[name] for label, name in spelling.items()}
    for key, drawing in drawn.drawings.items():
        where = drawn.files.get(key) or images.get(key, key)
        with expecting(f"The drawing on {redact(where)}", "boxes"):
            labels[key] = PaintedMasks.pack(drawing) if task == "segmentation" else _boxes(drawing, index)
        for kind, count in Counter(drawing.skipped).items() if drawing.skipped and key in images else ():
            problems.append(Problem.counted(where, kind, f"has {kind}, which are left out: {count}", count))

    reading = pair(tree, drawn.frames, labels, background=background, partial=partial, hint=hint, sources=drawn.files)
    reading.problems += problems
    if task == "segmentation":
        reading.classes, values, unpainted = painted_classes(tree, options, names)
        reading.masks = PaintedMasks(
            {label: values[at] for label, at in index.items()} | {UNLABELLED: IGNORE}, unpainted
        )
    else:
        reading.classes, reading.boxes = map_classes(names, options, str(tree)), unpack
    return reading


def painted_classes(tree: Tree, options: DataOptions, names: Sequence[str]) -> tuple[ClassMap, list[int], int]:
    """The classes, what a mask holds for each of `names`, and what it holds where nothing is painted."""
    background = background_of(names) or BACKGROUND
    own = [background, *(name for name in dict.fromkeys(names) if name != background)]
    classes = map_mask_classes(own, options, str(tree))
    values = dict(zip(own, indices(classes), strict=True))
    return classes, [values[name] for name in names], values[background]


def only_boxes(tree: Tree, format: str) -> DataError:
    return DataError(
        f"{tree} is labelled for detection (format {format}), but the task is segmentation: it has no polygons."
    )


def _boxes(drawing: Drawing, index: Mapping[str, int]) -> bytes:
    shapes = (shape for shape in drawing.shapes if shape.label != UNLABELLED)
    rows = [(*shape.bounds(drawing.size), index[shape.label], shape.crowd, shape.difficult) for shape in shapes]
    return pack(rows, drawing.size)
