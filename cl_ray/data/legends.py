"""The names, values and colours that come with masks: labelmap.txt, a CSV table or a config file."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cl_ray.core.errors import DataError
from cl_ray.core.names import name_key
from cl_ray.data.classes import BACKGROUND, class_name
from cl_ray.data.text import MAX_TEXT_BYTES, expecting, parse_json, read_lines, read_names, read_table
from cl_ray.data.tree import Tree
from cl_ray.io import files

Color = tuple[int, int, int]
_VOID = {"void", "unlabeled", "unlabelled", "ignore", "ignored"}
_LEGEND_NAME = re.compile(r"class|label|colou?r|palette|categor|legend|config|meta", re.IGNORECASE)
_COLUMNS = {
    "name": ("name", "classname", "classnames", "labelname", "class", "label", "category", "classes"),
    "value": ("pixelvalue", "value", "trainid", "id", "classid", "labelid", "index", "idx"),
    "color": ("color", "colour", "rgb", "hex", "rgbvalues", "colorrgb"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
}


class LegendRow(NamedTuple):
    name: str
    value: int | None = None
    """None where it is the row's position."""
    color: Color | None = None
    void: bool = False
    """Whether it marks unlabelled pixels."""


class Legend(NamedTuple):
    origin: str
    rows: list[LegendRow]

    @property
    def has_colors(self) -> bool:
        return all(row.color for row in self.rows)

    @property
    def values(self) -> list[int]:
        """Of each row in a mask of one channel."""
        colors = [row.color for row in self.rows if row.color]
        if self.has_colors and self.rows[0].value is None and all(len(set(color)) == 1 for color in colors):
            return [color[0] for color in colors]
        return [position if row.value is None else row.value for position, row in enumerate(self.rows)]


def format_labelmap(colors: Mapping[str, Sequence[int]]) -> str:
    """The text of CVAT's labelmap.txt."""
    if unfit := [name for name in colors if ":" in name or name.startswith("#")]:
        raise DataError(f"CVAT cannot take the class {unfit[0]}: a name may not hold a colon or start with #.")
    lines = [f"{name}:{','.join(str(int(part)) for part in color)}::" for name, color in colors.items()]
    return "\n".join(["# label:color_rgb:parts:actions", *lines, ""])


def parse_labelmap(lines: Sequence[str], origin: str) -> dict[str, Color]:
    colors = {}
    with expecting(origin, "a labelmap (name:red,green,blue:: on each line)"):
        for line in filter(lambda line: line.strip() and not line.startswith("#"), lines):
            if not (match := re.fullmatch(r"(.+?):\s*(\d+\s*,\s*\d+\s*,\s*\d+)\s*(:[^:]*:[^:]*)?", line.strip())):
                raise ValueError(f"it has the line {line!r:.60}")
            if (name := class_name(match[1])) in colors:
                raise ValueError(f"it lists {name} twice")
            colors[name] = _color(match[2])
    return colors


def plain_legend(tree: Tree) -> Legend | None:
    """Names and mask values from Roboflow's _classes.csv, or names from a classes.txt."""
    for path in tree.ending("_classes.csv"):
        if rows := _table(tree, path):
            for twin in tree.ending("_classes.csv"):  # Each split has a copy.
                if _table(tree, twin) != rows:
                    raise DataError(f"{tree.name(twin)} and {path} list different classes. Make them agree.")
                tree.use(twin)
            return Legend(tree.name(path), [row._replace(void=False) for row in rows])
        raise DataError(f"{tree.name(path)} should have a mask value and a name on each line, such as 1,road.")
    names = read_names(tree)
    return Legend(str(tree), [LegendRow(name) for name in names]) if names else None


def find_legend(tree: Tree) -> Legend | None:
    """The first file that gives the classes' colours, or else the first that gives their names."""
    found = dict(_legends(tree))
    if not found:
        return None
    path = next((path for path, legend in found.items() if legend.has_colors), next(iter(found)))
    for other, legend in found.items():
        if posixpath.basename(other) == posixpath.basename(path):
            if legend.rows != found[path].rows:
                raise DataError(f"{tree.name(other)} and {path} differ. Make them agree, or give one export at a time.")
            tree.use(other)
    return found[path]


def read_config(tree: Tree, path: str) -> Legend:
    origin = tree.name(path)
    content = parse_json(files.read_bytes(tree.locate(path), MAX_TEXT_BYTES), origin)
    with expecting(origin, "a list of classes"):
        return Legend(origin, _document_rows(content, posixpath.basename(path).lower()))


def _legends(tree: Tree) -> Iterator[tuple[str, Legend]]:
    readers: dict[str, Callable[[Tree, str], list[LegendRow]]] = {".txt": _text, ".csv": _table, ".json": _document}
    for suffix, read in readers.items():
        paths = [path for path in tree.ending(suffix) if _LEGEND_NAME.search(posixpath.basename(path))]
        for path in sorted(paths, key=len)[:20]:
            if rows := read(tree, path):
                yield path, Legend(tree.name(path), rows)


def _row(name: object, value: object = None, color: object = None) -> LegendRow:
    number = None if value is None else float(str(value))
    if number is not None and not (number.is_integer() and 0 <= number <= 65535):
        raise ValueError(f"{value} is no mask value")
    text = class_name(name)
    rgb = None if color is None else _color(color)
    return LegendRow(text, None if number is None else int(number), rgb, name_key(text) in _VOID)


def _color(given: object) -> Color:
    text = str(given).strip()
    if re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
        parts = list(bytes.fromhex(text[-6:]))
    else:
        numbers = [float(part) for part in re.findall(r"-?\d+(?:\.\d+)?", text)]
        parts = [int(number) for number in numbers] if all(number.is_integer() for number in numbers) else []
    if len(parts) != 3 or not all(0 <= part <= 255 for part in parts):
        raise ValueError(f"{given!r:.40} is no colour such as 128,64,128 or #804080")
    return parts[0], parts[1], parts[2]


def _text(tree: Tree, path: str) -> list[LegendRow]:
    """CVAT's labelmap.txt, or CamVid's label_colors.txt."""
    head, origin = tree.head(path), tree.name(path)
    if re.search(rb":\s*\d+\s*,\s*\d+\s*,\s*\d+", head):
        colors = parse_labelmap(read_lines(tree.locate(path), MAX_TEXT_BYTES), origin)
        return [_row(name, color=color) for name, color in colors.items()]
    if not re.search(rb"(?m)^\W*\d+[ \t]+\d+[ \t]+\d+[ \t]+[^\d\s]", head):
        return []
    lines = [line.split(None, 3) for line in read_lines(tree.locate(path), MAX_TEXT_BYTES) if line[0] != "#"]
    with expecting(origin, "a list of colours, with lines such as 128 64 128 road"):
        return [_row(line[3].split("\t")[0], color=line[:3]) for line in lines]


def _table(tree: Tree, path: str) -> list[LegendRow]:
    """A CSV file with a name on each line, beside a value or a colour or both."""
    if len(head := tree.head(path)) > 60_000 or re.search(rb"(?i)\.(png|jpe?g)", head):  # It lists files.
        return []
    rows = [row for row in read_table(tree.locate(path), MAX_TEXT_BYTES) if sum(map(bool, row)) > 1]
    if not rows:
        return []
    header = [name_key(cell) for cell in rows[0]]
    columns = {
        field: header.index(title) for field, titles in _COLUMNS.items() for title in titles[::-1] if title in header
    }
    if "name" in columns and len(columns) > 1:
        rows = rows[1:]
    elif len(rows[0]) == 2 and rows[-1][0].isdecimal():
        rows, columns = rows[not rows[0][0].isdecimal() :], {"value": 0, "name": 1}
    elif len(rows[0]) == 4 and all(cell.isdecimal() for cell in rows[0][1:]):
        columns = {"name": 0, "red": 1, "green": 2, "blue": 3}
    else:
        return []
    legend = []
    with expecting(tree.name(path), "a table of classes"):
        for row in rows:
            cells = {field: row[index] for field, index in columns.items()}
            color = [cells["red"], cells["green"], cells["blue"]] if "red" in cells else cells.get("color")
            legend.append(_row(cells["name"], cells.get("value"), color))
    is_of_images = len({row.name for row in legend}) * 2 <= len(legend)  # A class for each image, in turn.
    return [] if is_of_images else legend


def _document(tree: Tree, path: str) -> list[LegendRow]:
    """The JSON that Mapillary, Supervisely, Datumaro and Hugging Face keep their classes in."""
    name = posixpath.basename(path).lower()
    if not (re.search(rb'"(colou?r|label_map)"', tree.head(path)) or re.search("color|colour|id2label", name)):
        return []
    if re.search(rb'"(shapes|annotations|images)"', tree.head(path)):
        return []
    with suppress(DataError):  # Many a config.json is about something else.
        return read_config(tree, path).rows
    return []


def _document_rows(content: Any, name: str) -> list[LegendRow]:
    if isinstance(content, dict):
        if "label_map" in content:
            colors = content.get("segmentation_colors") or [None] * len(content["label_map"])
            pairs = zip(content["label_map"].items(), colors, strict=True)
            return [_row(label, value, color) for (value, label), color in pairs]
        if "id2label" in name:
            return sorted((_row(label, value) for value, label in content.items()), key=lambda row: row.value or 0)
        if re.search("color|colour", name) and all(isinstance(item, list | str) for item in content.values()):
            unpainted = {BACKGROUND: (0, 0, 0)} if "machine_color" in name else {}
            return [_row(label, color=color) for label, color in (unpainted | content).items()]
        content = content.get("labels") or content.get("classes") or content.get("categories")
    if not (isinstance(content, list) and all(isinstance(item, dict) and "name" in item for item in content)):
        return []
    rows = []
    for item in content:
        value = None if "readable" in item else item.get("id")  # Mapillary's masks hold positions.
        row = _row(item.get("readable") or item["name"], value, item.get("color", item.get("colour")))
        rows.append(row._replace(void=row.void or item.get("evaluate") is False))
    return rows
