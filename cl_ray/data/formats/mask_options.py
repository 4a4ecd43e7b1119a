"""What the values and colours of masks mean: from the user's options, or else from a legend beside them."""

from collections.abc import Sequence

from cl_ray.config import DataOptions
from cl_ray.core.errors import DataError
from cl_ray.data.classes import ClassMap, background_of, map_classes, map_mask_classes
from cl_ray.data.dataset import MaskDecoder
from cl_ray.data.formats import yolo_yaml
from cl_ray.data.formats.base import Reading, pair
from cl_ray.data.formats.label_files import Paired
from cl_ray.data.images import MAX_FILE_BYTES
from cl_ray.data.legends import Legend, LegendRow, find_legend, plain_legend
from cl_ray.data.masks import IGNORE, ColorMasks, IndexMasks, LegendMasks, holds_colors, indices
from cl_ray.data.text import some
from cl_ray.data.tree import Tree
from cl_ray.io import files


def read_masks(tree: Tree, options: DataOptions, paired: Paired, hint: str, legend: Legend | None = None) -> Reading:
    labels = {key: tree.locate(path) for key, path in paired.labels.items()}
    reading = pair(tree, paired.frames, labels, hint=hint)
    reading.problems += paired.problems
    if options.colors:
        reading.classes, reading.masks = _given_colors(tree, options, options.colors)
    else:
        masks = list(labels.values())
        reading.classes, reading.masks = _decoder(tree, options, legend or _legend(tree, options, masks), masks)
    return reading


def _given_colors(
    tree: Tree, options: DataOptions, given: dict[str, tuple[int, int, int]]
) -> tuple[ClassMap, MaskDecoder]:
    colors = {name: color for name, color in given.items() if name != "ignore"}
    if len(set(given.values())) < len(given):
        raise DataError("colors gives two classes the same colour, so they cannot be told apart.")
    classes = map_classes(list(colors), options, str(tree))
    ignored = {given["ignore"]: IGNORE} if "ignore" in given else {}
    return classes, ColorMasks(dict(zip(colors.values(), indices(classes), strict=True)) | ignored)


def _legend(tree: Tree, options: DataOptions, masks: Sequence[str]) -> Legend | None:
    """Masks of values follow a classes.txt, or the user's own names for those values, before any other legend."""
    plain = plain_legend(tree)
    try:
        found = find_legend(tree)
    except DataError:
        if not (plain or options.classes) or any(map(_holds_colors, some(masks, 20))):
            raise
        return plain
    if found is None:
        names = None if plain or options.classes else yolo_yaml.read_class_names(tree)
        return plain or (Legend(str(tree), [LegendRow(name) for name in names]) if names else None)
    if found.has_colors and any(map(_holds_colors, some(masks, 20))):
        return found
    listed = {row.name for row in found.rows if not (row.void or background_of([row.name]))}
    given = {name for name in options.classes or () if not background_of([name])}
    is_renamed = options.values or (given and not (given <= listed or listed <= given))
    # Only labelmap.txt promises that its order is that of the values.
    is_unordered = given and found.rows[0].value is None and not found.origin.endswith("labelmap.txt")
    return plain or (None if is_renamed or is_unordered else found)


def _holds_colors(location: str) -> bool:
    try:
        return holds_colors(files.read_bytes(location, MAX_FILE_BYTES), location)
    except DataError:  # Checking the dataset reports it.
        return False


def _decoder(
    tree: Tree, options: DataOptions, legend: Legend | None, masks: Sequence[str]
) -> tuple[ClassMap, MaskDecoder]:
    rows = legend.rows if legend else []
    is_class = [not row.void or row.name in (options.classes or ()) for row in rows]
    classes = map_mask_classes([row.name for row, kept in zip(rows, is_class, strict=True) if kept], options, str(tree))
    own = iter(indices(classes))
    targets = [next(own) if kept else IGNORE for kept in is_class] or list(own)
    count = len(targets)
    if not count:  # Only `cl-ray check` gets further without names: it counts the values as they are.
        meanings, expected = {value: value for value in range(256)}, "values over 255 need classes and values"
    else:
        has_colors = bool(legend and legend.has_colors)
        given = list((not has_colors and options.values) or (legend.values if legend else range(count)))
        if len(given) != count:
            raise DataError(f"values lists {len(given)} mask values, but {tree} has {count} classes.")
        if len(set(given)) < count and legend:
            raise DataError(f"{legend.origin} gives two classes the same value, so they cannot be told apart.")
        meanings = dict(zip(given, targets, strict=True))
        span = f"0-{count - 1}" if given == list(range(count)) else ", ".join(map(str, given))
        expected = f"there are {count} classes ({span})"
    by_value = IndexMasks(meanings | dict.fromkeys(options.ignore or (), IGNORE), expected, advise=True)
    if not (legend and legend.has_colors):
        return classes, by_value
    colors = [row.color for row in rows if row.color]
    by_color = dict(zip(colors, targets, strict=True))
    if all(by_color[color] == target for color, target in zip(colors, targets, strict=True)):
        return classes, LegendMasks(ColorMasks(by_color, legend.origin), by_value)
    if any(map(_holds_colors, some(masks, 20))):
        raise DataError(f"{legend.origin} gives two classes the same colour, so they cannot be told apart.")
    return classes, by_value
