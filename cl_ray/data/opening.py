"""Recognising a dataset's layout, and opening it."""

import gc
import pkgutil
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from cl_ray.config import DataSpec, Task
from cl_ray.core.errors import DataError, choices, redact
from cl_ray.data.accounting import account, unread_labels, unusable
from cl_ray.data.dataset import Dataset
from cl_ray.data.filenames import SPLITS, is_video_file, natural
from cl_ray.data.formats import FORMATS
from cl_ray.data.formats.base import Format, Rank
from cl_ray.data.report import raise_errors
from cl_ray.data.roles import sort_files, with_labels
from cl_ray.data.tree import Tree
from cl_ray.io import files


class NoLabels(DataError):
    """There are no labels in any known layout."""

    def __init__(self, message: str, unread: str = "") -> None:
        super().__init__(message)
        self.unread = unread
        """A file that seems to hold labels all the same."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A listing makes millions of objects and no cycles. Scanning them again and again takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def open_dataset(spec: DataSpec, task: Task | None = None, *, labelled: bool = True, unnamed: bool = False) -> Dataset:
    """List a dataset. `labelled=False` takes its frames alone; `unnamed` allows masks whose classes have no names."""
    if spec.format is not None and spec.format not in FORMATS:
        raise DataError(f"There is no format {spec.format}. {choices(spec.format, FORMATS)}")
    tree = Tree.at(spec.data)
    if not tree.paths:
        raise DataError(f"{tree} is empty or does not exist.")
    if tree.paths == [tree.focus] and not (tree.images or tree.documents(".yaml", ".yml", ".json", ".xml")):
        raise DataError(
            f"{tree.name(tree.focus)} is not a dataset. Give a folder, a zip file, a data.yaml or COCO JSON."
        )
    if labelled:
        tree = with_labels(tree, spec.labels) if spec.labels else _with_images_beside(tree, spec.data)
    name, task = _for_labels(tree, spec.format, task) if labelled else (_for_frames(tree, spec.format), None)
    if spec.select and not _format(name).selects:
        raise DataError(f"select applies to the published driving datasets, but {tree} is in the format {name}.")

    reading = _format(name).read(tree, spec, task)
    if not reading.samples:
        if not (tree.focus or _format(name).selects or sort_files(tree)[0]):
            raise _no_images(tree)
        raise_errors(reading.problems)
        causes = [problem.message for problem in reading.problems[:1]]
        raise DataError(" ".join([f"{tree} holds no {'labelled ' * labelled}images in the format {name}.", *causes]))
    if task == "detection" and not reading.classes.names:
        raise_errors(reading.problems)
        raise DataError(f"{tree} does not name its classes. List them in order, such as classes: [car, person].")
    if task and not reading.classes.names and not unnamed:
        raise DataError(
            f"{tree} does not name its classes. List them in the order of their mask values, such as "
            "classes: [sky, building, road]. cl-ray check shows which values occur."
        )
    ordered = sorted(reading.samples, key=lambda item: natural(item[1].image.removeprefix(tree.root)))
    train, val, test = ([sample for split, sample in ordered if split == wanted] for wanted in SPLITS)
    read = {place for _, sample in ordered for place in (sample.image, sample.label) if isinstance(place, str)}
    files_read, left_out = account(tree, read, labelled, bool(spec.select))
    return Dataset(
        task=task,
        format=name,
        location=spec.data,
        classes=reading.classes.names,
        train=train,
        val=val,
        test=test,
        problems=reading.problems,
        targets=reading.classes.targets,
        masks=reading.masks,
        boxes=reading.boxes,
        files_read=files_read,
        left_out=left_out,
    )


def _format(name: str) -> Format:
    return pkgutil.resolve_name(f"cl_ray.data.formats.{FORMATS[name]}")


def _with_images_beside(tree: Tree, location: str) -> Tree:
    """Tools export labels without their images by default. Such a zip file may lie beside the folder `images`."""
    if not tree.root.endswith("!") or sort_files(tree)[0] or tree.ending(".zip"):
        return tree
    beside = posixpath.join(posixpath.dirname(location), "images")
    return with_labels(Tree.at(beside), location) if files.exists(beside) else tree


def _offers(tree: Tree, given: str | None, labelled: bool = True) -> Iterator[list[tuple[str, Task | None]]]:
    """What the readers offer, one rank at a time. The readers of a file that the user named go early."""
    entries = {name: _format(name) for name in FORMATS if given in (None, name)}
    ranks = {
        name: Rank.NAMED if entry.document and tree.focus.lower().endswith(entry.document) else entry.rank
        for name, entry in entries.items()
        if labelled or entry.rank != Rank.TOOL
    }
    for rank in Rank:
        yield [(name, task) for name in ranks if ranks[name] == rank for task in entries[name].offers(tree)]


def _for_frames(tree: Tree, given: str | None) -> str:
    return next((name for tier in _offers(tree, given, False) for name, task in tier if task is None), "images")


def _for_labels(tree: Tree, given: str | None, task: Task | None) -> tuple[str, Task]:
    offers: list[tuple[str, Task]] = []
    for tier in _offers(tree, given):
        offers += [(name, offer) for name, offer in tier if offer]
        if fitting := {name: offer for name, offer in reversed(offers) if task in (None, offer)}:
            break
    if len(fitting) == 1:
        return fitting.popitem()
    if fitting:
        names = sorted(fitting)
        raise DataError(f"{tree} fits the formats {' and '.join(names)}. Choose one, such as format: {names[0]}.")
    if offers:
        outlined = sorted(name for name, _ in offers if task == "segmentation" and _format(name).may_outline)
        if len(outlined) == 1:
            return outlined[0], "segmentation"
        advice = f" To learn from its polygons, choose a format, such as format: {outlined[0]}." if outlined else ""
        raise DataError(
            f"{tree} is labelled for {offers[0][1]} (format {offers[0][0]}), but the task is {task}.{advice}"
        )
    raise _no_labels(tree, given)


def _no_labels(tree: Tree, given: str | None) -> DataError:
    if given and given != "images":
        return DataError(f"{tree} has no labels in the format {given}. Leave format out to have it recognised.")
    if not sort_files(tree)[0] and (tree.labels_root or not tree.images):
        return _no_images(tree)
    if tree.labels_root:
        labels = redact(tree.labels_root.removesuffix("!"))
        return DataError(
            f"{labels} holds no labels for the images in {tree}: none has an image's name and a known format."
        )
    if not given and (unread := unread_labels(tree)):
        example = tree.name(unread[0])
        return NoLabels(
            f"{tree} holds labels in no format that can be read, such as {example}. Export them as COCO or YOLO, "
            "or as masks. To use the images alone, set format: images.",
            example,
        )
    archives = tree.ending(".zip")
    example = f"labels={tree.name(archives[0])}" if archives else "labels=PATH"
    return NoLabels(
        f"{tree} holds images, but no labels in a known layout. Give the folder that holds "
        f"both, such as images/ beside masks/, or a YOLO data.yaml. If the labels are elsewhere, add {example}."
    )


def _no_images(tree: Tree) -> DataError:
    if any(map(is_video_file, tree.paths)):
        remedy = "Take frames from the videos first, with cl-ray sample."
    elif any(map(unusable, tree.paths)):
        remedy = "Unpack any archives in it, and convert other pictures to JPEG or PNG."
    else:
        remedy = f"If these are labels, give the images' folder as the data, and add labels={tree}."
    return DataError(f"{tree} holds no images, only files such as {min(tree.paths)}. {remedy}")
