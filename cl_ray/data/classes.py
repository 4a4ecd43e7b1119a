"""From the classes that a dataset names to the ones that the user wants."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cl_ray.config import DataOptions
from cl_ray.core.errors import DataError, choices


@dataclass(frozen=True)
class ClassMap:
    names: tuple[str, ...] = ()
    targets: tuple[int, ...] = ()
    """For each of the dataset's own classes, its index in `names`, or -1 if it is left out."""


def class_name(text: object) -> str:
    """A name from a label file, without the stray and non-breaking spaces that nobody can see."""
    if text is None or isinstance(text, list | dict) or not (name := " ".join(str(text).split())):
        raise ValueError(f"{text!r} is not a class name")
    return name


def map_classes(own: Sequence[str] | None, options: DataOptions, origin: str) -> ClassMap:
    """`own` is None where the labels are bare numbers, which `classes` then names in order."""
    source = list(own or options.classes or ())
    rename = options.rename or {}
    _require("rename", rename, source, origin)
    renamed = [rename.get(name, name) for name in source]
    _require("keep", options.keep or (), renamed, origin)
    names = options.keep or tuple(dict.fromkeys(renamed))

    if own and options.classes:
        wanted = tuple(dict.fromkeys(rename.get(name, name) for name in options.classes))
        if len(names) == len(wanted) == 1:  # One class needs no matching, whatever the export called it.
            return ClassMap(wanted, tuple(0 if name in names else -1 for name in renamed))
        if not set(names) <= set(wanted):  # Leaving classes out while naming unknown ones is most likely a slip.
            _require("classes", wanted, renamed, origin, " If the dataset calls it something else, use rename.")
        renamed, names = [name if name in names else "" for name in renamed], wanted
    index = {name: position for position, name in enumerate(names)}
    return ClassMap(names, tuple(index.get(name, -1) for name in renamed))


def _require(option: str, names: Iterable[str], known: Sequence[str], origin: str, remedy: str = "") -> None:
    for name in names:
        if name not in known:
            hint = choices(name, dict.fromkeys(known))
            raise DataError(f"{option} lists {name}, but {origin} has no such class. {hint}{remedy}")
