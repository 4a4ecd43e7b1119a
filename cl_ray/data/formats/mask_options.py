"""What the values of a user's own masks mean, from `classes`, `values`, `colors` and `ignore`."""

from collections.abc import Iterable

from cl_ray.config import DataOptions
from cl_ray.core.errors import DataError
from cl_ray.data.classes import ClassMap, map_classes
from cl_ray.data.dataset import MaskDecoder
from cl_ray.data.masks import IGNORE, ColorMasks, IndexMasks, indices
from cl_ray.data.tree import Tree


def mask_decoder(
    tree: Tree, options: DataOptions, own: list[str] | None, values: Iterable[int] = ()
) -> tuple[ClassMap, MaskDecoder]:
    if options.colors:
        colors = {name: color for name, color in options.colors.items() if name != "ignore"}
        if len(set(options.colors.values())) < len(options.colors):
            raise DataError("colors gives two classes the same colour, so they cannot be told apart.")
        classes = map_classes(list(colors), options, str(tree))
        ignored = {options.colors["ignore"]: IGNORE} if "ignore" in options.colors else {}
        return classes, ColorMasks(dict(zip(colors.values(), indices(classes), strict=True)) | ignored)

    classes = map_classes(own, options, str(tree))
    count = len(classes.targets)
    if not count:  # Only `cl-ray check` gets further without names: it counts the values as they are.
        meanings, expected = {value: value for value in range(256)}, "values over 255 need classes and values"
    else:
        given = list(options.values or values or range(count))
        if len(given) != count:
            raise DataError(f"values lists {len(given)} mask values, but {tree} has {count} classes.")
        meanings = dict(zip(given, indices(classes), strict=True))
        span = f"0-{count - 1}" if given == list(range(count)) else ", ".join(map(str, given))
        expected = f"there are {count} classes ({span})"
    return classes, IndexMasks(meanings | dict.fromkeys(options.ignore or (), IGNORE), expected, advise=True)
