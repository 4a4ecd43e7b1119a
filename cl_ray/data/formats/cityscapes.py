"""Cityscapes, and the datasets that follow its naming: ACDC, Dark Zurich and Nighttime Driving."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cl_ray.config import DataOptions, Task
from cl_ray.data.formats import cityscapes_classes
from cl_ray.data.formats.base import Format, Listed, Rank, Reading, pair, selected, unlabelled
from cl_ray.data.tree import Tree

SPLIT = "(?P<split>train|val|test)"
_CONDITION = "(?P<condition>fog|night|rain|snow)"
_RECORDING = "(?P<recording>[^/]+)"


@dataclass(frozen=True)
class Layout:
    """Frames and labels lie in the same folders, under different roots, and differ in their suffixes."""

    root: str
    folders: str
    """A pattern whose groups are what `select` chooses by. Reference frames' folders do not match it."""
    frame: str
    labels: tuple[str, ...]
    """The suffixes that labels may have, the preferred one first."""
    scored: tuple[str, ...] = ("train", "val")
    """The splits whose labels are published."""
    stem: str = "[^/]+"

    def matches(self, tree: Tree, suffix: str, root: str = "") -> Iterator[tuple[Listed, dict[str, str]]]:
        # On the whole location, so that a folder inside the download is recognised too.
        pattern = re.compile(rf"{root}/(?P<key>{self.folders}/{self.stem}){suffix}$")
        ending = re.compile(f"{suffix}$")
        for path in filter(ending.search, tree.paths):
            if match := pattern.search(tree.locate(path)):
                attributes = match.groupdict()
                yield Listed(attributes.pop("split"), path, attributes.pop("key")), attributes

    def label_suffix(self, tree: Tree) -> str | None:
        return next((suffix for suffix in self.labels if any(self.matches(tree, suffix))), None)

    def offers(self, tree: Tree) -> list[Task | None]:
        if not any(self.matches(tree, self.frame, self.root)):
            return []
        return ["segmentation", None] if self.label_suffix(tree) else [None]

    def list_samples(self, tree: Tree, options: DataOptions, task: Task | None) -> Reading:
        found = list(self.matches(tree, self.frame, self.root))
        attributes = {frame.key: values for frame, values in found}
        chosen = selected(attributes, options.select or {}, tree)
        frames = [frame for frame, _ in found if frame.key in chosen]
        if task is None:
            return unlabelled(tree, frames)
        frames = [frame for frame in frames if frame.split in self.scored]
        parts = {frame.key.rsplit("/", 2)[0] for frame in frames}
        labels = {
            label.key: tree.locate(label.path)
            for label, _ in self.matches(tree, self.label_suffix(tree) or self.labels[0])
            if label.key in chosen or not options.select
            if label.key.rsplit("/", 2)[0] in parts  # People unpack every label, but only the images that they need.
        }
        return pair(tree, frames, labels, hint="Unpack the labels' archive beside the images'.")

    def read(self, tree: Tree, options: DataOptions, task: Task | None) -> Reading:
        reading = self.list_samples(tree, options, task)
        if task:
            label_ids = "labelIds" in (self.label_suffix(tree) or "")
            reading.classes, reading.masks = cityscapes_classes.decoder(options, str(tree), label_ids=label_ids)
        return reading

    @property
    def format(self) -> Format:
        return Format(self.offers, self.read, Rank.PUBLISHED, selects=True)


_LEFT, _ANONYMISED = r"_leftImg8bit\.png", r"(?<!_ref)_rgb_anon\.png"
_GT = (r"_gt_labelTrainIds\.png", r"_gt_labelIds\.png")

CITYSCAPES = Layout(
    "/leftImg8bit",
    f"{SPLIT}/(?P<city>[^/]+)",
    _LEFT,
    (r"_gtFine_labelIds\.png", r"_gtFine_labelTrainIds\.png"),
    stem=r"[^/]+_\d+_\d+",
).format
ACDC = Layout("/rgb_anon", f"{_CONDITION}/{SPLIT}/{_RECORDING}", _ANONYMISED, _GT).format
DARK_ZURICH = Layout(
    "/rgb_anon", f"{SPLIT}/(?P<condition>day|twilight|night)/{_RECORDING}", _ANONYMISED, _GT, scored=("val",)
).format
NIGHTTIME_DRIVING = Layout(
    "/leftImg8bit", f"{SPLIT}/{_CONDITION}", _LEFT, (r"_gtCoarse_labelTrainIds\.png",), scored=("test",)
).format
