"""Recognising a dataset's layout, and opening it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from cl_ray.config import DataSpec, Task
from cl_ray.core.errors import DataError, choices
from cl_ray.data.dataset import Dataset
from cl_ray.data.formats import FORMATS
from cl_ray.data.report import raise_errors
from cl_ray.data.tree import SPLITS, Tree, natural


class NoLabels(DataError):
    """There are no labels in any known layout."""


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
    if tree.paths == [tree.focus] and not (tree.images or tree.documents(".yaml", ".yml", ".json")):
        raise DataError(
            f"{tree.name(tree.focus)} is not a dataset. Give a folder, a zip file, a data.yaml or COCO JSON."
        )
    name, task = _for_labels(tree, spec.format, task) if labelled else (_for_frames(tree, spec.format), None)
    if spec.select and not FORMATS[name].published:
        raise DataError(f"select applies to the published driving datasets, but {tree} is in the format {name}.")

    reading = FORMATS[name].read(tree, spec, task)
    if not reading.samples:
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
    )


def _offers(tree: Tree, given: str | None) -> Iterator[list[tuple[str, Task | None]]]:
    """What the published datasets' readers offer, and then what the general formats' do."""
    for published in (True, False):
        tier = [name for name, entry in FORMATS.items() if entry.published == published and given in (None, name)]
        yield [(name, task) for name in tier for task in FORMATS[name].offers(tree)]


def _for_frames(tree: Tree, given: str | None) -> str:
    return next((name for tier in _offers(tree, given) for name, task in tier if task is None), "images")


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
        raise DataError(f"{tree} is labelled for {offers[0][1]} (format {offers[0][0]}), but the task is {task}.")
    if given and given != "images":
        raise DataError(f"{tree} has no labels in the format {given}. Leave format out to have it recognised.")
    if not tree.images:
        raise DataError(f"{tree} holds no images, only files such as {min(tree.paths)}. Unpack any archives in it.")
    raise NoLabels(
        f"{tree} holds images, but no labels in a known layout. Give the folder that holds "
        "both, such as images/ beside masks/, or a YOLO data.yaml."
    )
