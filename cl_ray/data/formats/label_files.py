"""Formats with a label file for each image: which file is whose, and in which split."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from cl_ray.data.dataset import Problem
from cl_ray.data.filenames import SPLITS, named_split, split_of, stem
from cl_ray.data.finding import ImageFinder
from cl_ray.data.roles import Listed, file_key, sort_files
from cl_ray.data.subsets import assign_splits
from cl_ray.data.tree import Tree


class Paired(NamedTuple):
    frames: list[Listed]
    labels: dict[str, str]
    """Paths by key."""
    problems: list[Problem]
    listed: bool = False
    """Whether list files name the frames."""

    @property
    def any(self) -> bool:
        return any(frame.key in self.labels for frame in self.frames)


def by_key(tree: Tree, paths: Iterable[str], frames: list[Listed] | None = None) -> Paired:
    """Label files that lie beside their images or in a parallel folder, or else wherever their names say."""
    frames = [frame._replace(key=file_key(frame.path)) for frame in (sort_files(tree)[0] if frames is None else frames)]
    return matched(tree, frames, [Listed(split_of(path), path, file_key(path)) for path in paths])


def matched(tree: Tree, frames: list[Listed], labels: list[Listed], noun: str = "labels") -> Paired:
    """Labels whose keys fit no frame at all were exported apart from the images, so their names alone count."""
    keys = {frame.key for frame in frames}
    problems: list[Problem] = []
    if labels and (tree.labels_root or not any(label.key in keys for label in labels)):
        frames, labels, problems = _by_name(tree, frames, labels)
    else:
        labels = [label if label.key in keys else _in_any_split(label, keys) for label in labels]
    paths: dict[str, str] = {}
    for label in sorted(labels):
        if (first := paths.setdefault(label.key, label.path)) != label.path:
            message = f"{tree.name(label.path)} and {tree.name(first)} are {noun} of the same image. Remove one."
            problems.append(Problem(tree.name(label.path), message, kind="images labelled twice"))
    return Paired(frames, paths, problems)


def _in_any_split(label: Listed, keys: set[str]) -> Listed:
    """People sort the images into splits, and leave the labels in one folder."""
    found = [key for split in SPLITS if (key := f"{split}/{label.key.partition('/')[2]}") in keys]
    return label._replace(key=found[0]) if len(found) == 1 and not named_split(posixpath.dirname(label.path)) else label


def _by_name(
    tree: Tree, frames: list[Listed], labels: list[Listed]
) -> tuple[list[Listed], list[Listed], list[Problem]]:
    keys = {frame.key for frame in frames}
    by_path = {frame.path: frame for frame in frames}
    finder, rekeyed, problems = ImageFinder(tree, by_path), [], []
    for label in labels:
        names = (stem(label.path), posixpath.join(posixpath.dirname(label.path), posixpath.basename(label.key)))
        found = [] if label.key in keys else finder.find(names[0], label.path) or finder.find(names[1], label.path)
        if len(found) > 1:
            message = f"{tree.name(label.path)} could label {' or '.join(found[:3])}. Give them the same folders."
            problems.append(Problem(tree.name(label.path), message, kind="ambiguous names"))
        if found:
            frame = by_path[found[0]]
            label = label._replace(key=frame.key)
            if not named_split(posixpath.dirname(frame.path)):
                by_path[frame.path] = frame._replace(split=label.split)
        rekeyed.append(label)
    return list(by_path.values()), rekeyed, problems


def in_splits(tree: Tree, paired: Paired, image_sets: str = "Main") -> Paired:
    """With the splits that list files give. The labels of frames that they leave out are not missed."""
    if not (assigned := assign_splits(tree, paired.frames, paired.labels, image_sets)):
        return paired
    frames, problems = assigned
    unlisted = {frame.key for frame in paired.frames} - {frame.key for frame in frames}
    tree.leave_out(
        (paired.labels[key] for key in unlisted & paired.labels.keys()), "labels of images that are left out"
    )
    labels = {key: path for key, path in paired.labels.items() if key not in unlisted}
    return Paired(frames, labels, paired.problems + problems, listed=True)
