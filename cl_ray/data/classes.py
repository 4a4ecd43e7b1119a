"""From the classes that a dataset names to the ones that the user wants."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cl_ray.config import DataOptions
from cl_ray.core.errors import DataError, choices
from cl_ray.core.names import name_key

BACKGROUND = "background"
"""The class of the pixels that nobody painted."""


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


def background_of(names: Iterable[str]) -> str | None:
    return next((name for name in names if name_key(name) in (BACKGROUND, "bg")), None)


def map_mask_classes(own: Sequence[str] | None, options: DataOptions, origin: str) -> ClassMap:
    """As `map_classes`, but tools add a background of their own, so the user's classes may do without it.

    It is then unlabelled. A lone class keeps it, having nothing else to be told from.
    """
    background = background_of(own or ())
    if not (own and background and (options.classes or options.keep)):
        return map_classes(own, options, origin)
    if background in (options.rename or {}) or background in (options.keep or ()):
        return map_classes(own, options, origin)

    given = background_of(options.classes or ())
    classes = tuple(name for name in options.classes or () if name != given) or None
    painted = [name for name in own if name != background]
    mapped = map_classes(painted or [background], options.model_copy(update={"classes": classes}), origin)
    names = list(mapped.names)
    if given and options.classes and (len(names) == 1 or not options.keep):
        names.insert(options.classes.index(given), given)
    elif len(names) == 1:
        names.insert(0, background)
    targets = {
        name: names.index(mapped.names[at]) for name, at in zip(painted, mapped.targets, strict=False) if at >= 0
    }
    if len(names) > len(mapped.names):
        targets[background] = names.index(given or background)
    return ClassMap(tuple(names), tuple(targets.get(name, -1) for name in own))


def _require(option: str, names: Iterable[str], known: Sequence[str], origin: str, remedy: str = "") -> None:
    for name in names:
        if name not in known:
            hint = choices(name, dict.fromkeys(known))
            raise DataError(f"{option} lists {name}, but {origin} has no such class. {hint}{remedy}")
