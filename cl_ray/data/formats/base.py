"""What a format's reader returns, and the steps that readers share."""

import enum
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError, choices, redact
from cl_ray.data.classes import ClassMap
from cl_ray.data.dataset import BoxDecoder, MaskDecoder, Problem, Sample
from cl_ray.data.roles import Listed
from cl_ray.data.tree import Tree


class Rank(enum.Enum):
    """Where several formats fit, the first rank wins."""

    PUBLISHED = enum.auto()
    """A published dataset, which resembles a general format."""
    NAMED = enum.auto()
    """The format of the file that the user named."""
    GENERAL = enum.auto()
    TOOL = enum.auto()
    """A labelling tool's own files, which people keep beside what they converted them to."""


@dataclass
class Reading:
    samples: list[tuple[str, Sample]] = field(default_factory=list)
    """Each with its split."""
    problems: list[Problem] = field(default_factory=list)
    classes: ClassMap = field(default_factory=ClassMap)
    masks: MaskDecoder | None = None
    boxes: BoxDecoder | None = None


class Format(NamedTuple):
    offers: Callable[[Tree], list[Task | None]]
    """The tasks that these files can be read for, the usual one first. None stands for the frames alone."""
    read: Callable[[Tree, DataOptions, Task | None], Reading]
    rank: Rank = Rank.GENERAL
    selects: bool = False
    """Whether it takes `select`."""
    document: str = ""
    """The extension of the one file that holds its labels, if users can name that in place of the folder."""
    may_outline: bool = False
    """Whether it can be read for segmentation, when nothing offers that."""


def unlabelled(tree: Tree, frames: Iterable[Listed]) -> Reading:
    return Reading([(frame.split, Sample(tree.locate(frame.path))) for frame in frames])


def pair(
    tree: Tree,
    frames: list[Listed],
    labels: Mapping[str, str | bytes],
    *,
    background: bool = False,
    partial: bool = False,
    hint: str = "",
    sources: Mapping[str, str] = {},
) -> Reading:
    """Give each frame its label. One that has none is left out, or with `background` holds no objects.

    With `partial`, the format has no file for an image without labels, so any number of those is no error.
    `sources` names the files of labels that are already read.
    """
    reading = Reading()
    total = Counter(frame.split for frame in frames)
    matched = Counter(frame.split for frame in frames if frame.key in labels)
    unmatched: dict[str, str] = {}
    for split, path, key in frames:
        image = tree.locate(path)
        if key in labels:
            reading.samples.append((split, Sample(image, labels[key])))
            continue
        unmatched.setdefault(split, tree.name(path))
        if background and matched[split]:
            reading.samples.append((split, Sample(image)))
        else:
            tree.leave_out([path], "images without labels")
        outcome = "counts as background" if background and matched[split] else "is left out"
        reading.problems.append(Problem.counted(image, "images without labels", f"has no label, so it {outcome}"))

    keys = {frame.key for frame in frames}
    spare = []
    for key in (key for key in labels if key not in keys):
        label = labels[key]
        if file := label if isinstance(label, str) else sources.get(key):
            tree.left_out[file] = "labels without images"
        spare.append(file or key)
        reading.problems.append(Problem.counted(spare[-1], "labels without images", "has no image", int(not file)))

    for split, example in unmatched.items():
        withheld = split == "test" and not matched[split] and matched  # Test labels are often kept back.
        if matched[split] * 2 < total[split] and not withheld and not (partial and matched[split] and not spare):
            missing = f"{total[split] - matched[split]} of the {total[split]} {split} images in {tree} have no label"
            message = f"{missing}, such as {example}. {hint}".strip()
            reading.problems.append(Problem(example, message))
    if len(spare) * 2 > len(labels) and not any(problem.error for problem in reading.problems):
        example = redact(min(spare))
        message = f"{len(spare)} of the {len(labels)} labels in {tree} have no image, such as {example}."
        reading.problems.append(Problem(example, f"{message} Add their images, or remove them."))
    return reading


def selected(
    attributes: Mapping[str, Mapping[str, str]], select: Mapping[str, tuple[str, ...]], tree: Tree
) -> set[str]:
    """The keys of `attributes` that `select` lets through."""
    chosen = set(attributes)
    for name, wanted in select.items():
        seen = {str(item[name]) for item in attributes.values() if name in item}
        if not seen:
            known = sorted({key for item in attributes.values() for key in item})
            raise DataError(f"select: {tree} records no {name}. {choices(name, known)}")
        if missing := sorted(set(wanted) - seen):
            raise DataError(f"select: no frame of {tree} has {name} {missing[0]}. {choices(missing[0], sorted(seen))}")
        chosen = {key for key in chosen if str(attributes[key].get(name)) in wanted}
    if select and not chosen:
        raise DataError(f"select: no frame of {tree} has all of {', '.join(select)} as given.")
    return chosen


def narrowed(
    frames: list[Listed], labels: dict[str, str | bytes], chosen: set[str]
) -> tuple[list[Listed], dict[str, str | bytes]]:
    return [frame for frame in frames if frame.key in chosen], {key: labels[key] for key in labels if key in chosen}
