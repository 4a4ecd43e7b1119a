"""The lines of a YOLO label file, as tools, scripts and spreadsheets write them."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cl_ray.core.errors import DataError
from cl_ray.data.boxes import Drawn
from cl_ray.data.shapes import Polygon, Shape, paint
from cl_ray.data.text import decode_lines, expecting

_SLACK = 0.02
"""How far outside its image a box may reach through rounding."""


def split_fields(line: str) -> list[str]:
    """Semicolons part the fields if there are any, or else spaces, or else commas. Other commas are decimal."""
    line = line.rstrip(",;")
    if ";" in line:
        fields = line.split(";")
    elif re.search(r",\s|\s,", line) or not re.search(r"\s", line):
        fields = re.split(r",\s+", line) if re.search(r"\d,\d", line) and ", " in line else line.split(",")
    else:
        fields = line.split()
    return [field.strip().strip('"').replace(",", ".") for field in fields]


def is_numbers(line: str) -> bool:
    with contextlib.suppress(ValueError):
        return len([float(field) for field in split_fields(line)]) > 4
    return False


class Dialect(NamedTuple):
    """What a dataset's lines hold, where one line cannot tell."""

    polygons: bool = False
    extra: int = 0
    """Columns after the coordinates of every line: a confidence, a track id, or both."""
    keypoints: bool = False
    """Numbers after the box are a pose, not a polygon."""

    @classmethod
    def of(cls, lines: Iterable[str], keypoints: bool) -> "Dialect":
        rows = [split_fields(line) for line in lines if is_numbers(line)]
        long = [row for row in rows if len(row) > 6]
        if keypoints or not long:
            return cls(keypoints=keypoints)
        ids = [row[-1] for row in long]
        is_tracked = all(len(row) % 2 and len(row) > 6 for row in rows) and all(map(str.isdecimal, ids))
        if is_tracked and (max(map(int, ids)) > 1 or (len(long) > 1 and all(len(row) == 7 for row in long))):
            return cls(any(len(row) > 7 for row in long), 2)
        if all(len(row) % 2 == 0 for row in rows):
            return cls(True, 1)
        return cls(any(len(row) > 7 or not row[-1].isdecimal() for row in long))


@dataclass(frozen=True)
class YoloText:
    classes: int
    dialect: Dialect

    def __call__(self, content: bytes, name: str, size: tuple[int, int]) -> Drawn:
        rows = [[*_box(numbers), label, 0, 0] for label, numbers in self.lines(content, name)]
        return Drawn(np.array(rows).reshape(-1, 7) * [*size, *size, 1, 1, 1])

    def lines(self, content: bytes, name: str) -> Iterator[tuple[int, list[float]]]:
        """Each object's class, and its box or its polygon."""
        for number, line in enumerate(decode_lines(content, name), start=1):
            if line.strip(",; \t") and line[0] != "#":
                yield self._parse(line, f"{name}, line {number}")

    def _parse(self, line: str, where: str) -> tuple[int, list[float]]:
        fields = split_fields(line)
        try:
            label, *numbers = map(float, fields)
        except ValueError:
            raise DataError(f"{where}: {line!r:.60} is not numbers, such as 0 0.5 0.5 0.2 0.1.") from None
        if len(numbers) > 4 and re.fullmatch(r"\d+(,\d+)+", line):
            raise DataError(f"{where}: {line!r:.60} has commas between numbers and within them. Use decimal points.")
        numbers = self._coordinates(numbers, fields[-1], where)
        if not (label.is_integer() and 0 <= label < self.classes):
            raise DataError(
                f"{where} has class {label:g}, but there are {self.classes} names (0-{self.classes - 1}). "
                "Add the missing names, or number the classes from 0."
            )
        if (largest := max(numbers, key=abs)) > 1.5 or largest < -1.5:
            raise DataError(
                f"{where} has {largest:g}, which looks like pixels. YOLO coordinates run from 0 to 1: divide them "
                "by the image's width and height."
            )
        return int(label), numbers

    def _coordinates(self, numbers: list[float], last: str, where: str) -> list[float]:
        if self.dialect.keypoints:
            numbers = numbers[:4]
        elif len(numbers) == 5:
            if not (0 <= numbers[4] <= 1 or last.isdecimal()):
                raise DataError(
                    f"{where} ends in {last}, which is no confidence or track id. Turned boxes need four corners."
                )
            if not _is_inside(numbers[:4]) and _is_inside(numbers[1:]):
                raise DataError(
                    f"{where} seems to have its confidence before the box. Move it to the end, or remove it."
                )
            numbers = numbers[:4]
        elif self.dialect.extra and len(numbers) > 5:
            numbers = numbers[: -self.dialect.extra]
        elif len(numbers) == 6 and last.isdecimal() and not self.dialect.polygons:
            raise DataError(
                f"{where} could be a triangle, or a box with a confidence and a track id. Remove those two "
                f"columns, or end a triangle in {last}.0."
            )
        if len(numbers) < 4 or len(numbers) % 2:
            raise DataError(
                f"{where} has {len(numbers) + 1} values. A box is a class, x, y, width and height; a polygon is a "
                "class and three or more x y pairs."
            )
        return numbers


@dataclass(frozen=True)
class YoloMasks:
    text: YoloText
    values: list[int]
    """The index, or IGNORE, of each class."""
    unpainted: int

    def __call__(self, content: bytes, name: str, size: tuple[int, int]) -> np.ndarray:
        shapes = []
        with expecting(name, "YOLO polygons"):
            for label, numbers in self.text.lines(content, name):
                x1, y1, x2, y2 = _box(numbers)
                points = numbers if len(numbers) > 4 else [x1, y1, x2, y1, x2, y2, x1, y2]
                shapes.append((self.values[label], Shape("", None, (Polygon.of(np.reshape(points, (-1, 2)) * size),))))
            return paint(shapes, size, self.unpainted, name)


def _box(numbers: list[float]) -> list[float]:
    if len(numbers) == 4:
        x, y, width, height = numbers
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    points = np.reshape(numbers, (-1, 2))
    return [*points.min(axis=0), *points.max(axis=0)]


def _is_inside(box: list[float]) -> bool:
    return all(-_SLACK <= edge <= 1 + _SLACK for edge in _box(box))
