"""Mask files, whatever their pixel format, as class indices."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from PIL import Image

from cl_ray.core.errors import DataError
from cl_ray.data.classes import ClassMap
from cl_ray.data.images import as_rgb, opened, upright

IGNORE = 255
Color = tuple[int, int, int]
_NEARLY_BLACK = 40


def indices(classes: ClassMap) -> list[int]:
    """What a mask holds for each of the dataset's own classes."""
    if len(classes.names) > IGNORE:
        raise DataError(f"There are {len(classes.names)} classes, but masks hold {IGNORE} at most. Choose with keep.")
    return [IGNORE if target < 0 else target for target in classes.targets]


@dataclass(frozen=True)
class IndexMasks:
    """Masks whose pixels are numbers."""

    meanings: Mapping[int, int]
    """The index, or IGNORE, of each value that may occur."""
    expected: str
    """Completes "holds value 7, but ..."."""
    red_channel: bool = False
    advise: bool = False
    """Whether `ignore` and `values` apply, so that an error can offer them."""

    def __call__(self, content: bytes, name: str, size: tuple[int, int]) -> np.ndarray:
        values = self._values(content, name)
        table = self._table
        mask = cv2.LUT(values, table[:256]) if values.dtype == np.uint8 else table[values]
        if mask.min() < 0:
            raise DataError(self._unexpected(name, np.unique(values[mask < 0]).tolist()))
        return mask.astype(np.uint8)

    @functools.cached_property
    def _table(self) -> np.ndarray:
        table = np.full(2**16, -1, np.int16)
        table[list(self.meanings)] = list(self.meanings.values())
        return table

    def _values(self, content: bytes, name: str) -> np.ndarray:
        with opened(content, name) as (image, header):
            if image.format in ("JPEG", "MPO"):
                raise DataError(f"{name} is a JPEG, whose compression changes a mask's values. Export masks as PNG.")
            if image.format == "PNG" and content[24] == 16 and image.mode in ("RGB", "RGBA"):  # Pillow keeps 8 bits.
                image.load()
                values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)[..., 2::-1]
            elif image.mode == "P" and _is_grey_palette(_used_colors(image)):
                values = np.asarray(image.convert("RGBA"))[..., 0]
            else:
                values = np.asarray(image)  # For a palette, these are the indices.
        if values.ndim == 3:
            if values.shape[2] > 2 and not self.red_channel:
                _require_grey(values[..., :3], name)
            values = values[..., 0]
        if values.dtype not in (np.uint8, np.uint16):
            converted = values.astype(np.uint16)
            if (wrong := values[converted != values]).size:
                raise DataError(f"{name} holds value {wrong[0]}, but mask values are whole numbers from 0 to 65535.")
            values = converted
        return upright(values, header.orientation)

    def _unexpected(self, name: str, values: list[int]) -> str:
        shown = ", ".join(map(str, values[:6])) + (", ..." if len(values) > 6 else "")
        message = f"{name} holds value{'s' * (len(values) > 1)} {shown}, but {self.expected}."
        if not self.advise:
            return message
        if len(values) > 6:
            return f"{message} If it was resized or smoothed, export it again with nearest-neighbour resampling."
        ignored = [value for value, index in self.meanings.items() if index == IGNORE]
        marks = "marks" if len(values) == 1 else "mark"
        message += f" If {shown} {marks} unlabelled pixels, set ignore: {sorted([*ignored, *values])}."
        if values == [255] and set(self.meanings) - set(ignored) == {0, 1}:
            message += " If it marks the second class, set values: [0, 255]."
        return message


@dataclass(frozen=True)
class ColorMasks:
    """Masks whose pixels are declared colours."""

    meanings: Mapping[Color, int]
    origin: str = "colors"
    """What declares them."""

    def __call__(self, content: bytes, name: str, size: tuple[int, int]) -> np.ndarray:
        with opened(content, name) as (image, header):
            pixels = upright(as_rgb(image), header.orientation)
        colors = sorted(self.meanings)
        known, codes = _codes(np.array(colors)), _codes(pixels)
        nearest = np.searchsorted(known, codes).clip(max=len(known) - 1)
        if (undeclared := known[nearest] != codes).any():
            raise DataError(
                f"{name} holds the colour {pixels[undeclared][0].tolist()}, which {self.origin} does not declare. "
                "Add it under its class's name, or under the name ignore."
            )
        return np.array([self.meanings[color] for color in colors], np.uint8)[nearest]


@dataclass(frozen=True)
class LegendMasks:
    """Masks whose legend gives both colours and values. Tools export either kind."""

    colors: ColorMasks
    values: IndexMasks

    def __call__(self, content: bytes, name: str, size: tuple[int, int]) -> np.ndarray:
        return (self.colors if self.is_colored(content, name) else self.values)(content, name, size)

    def is_colored(self, content: bytes, name: str) -> bool:
        with opened(content, name) as (image, _):
            if image.mode not in ("P", "RGB", "RGBA") or image.format == "JPEG":
                return False
            used = set(_used_colors(image).values()) if image.mode == "P" else _few_colors(image)
            return used <= self.colors.meanings.keys() or (image.mode != "P" and not all(map(_is_grey, used)))


def holds_colors(content: bytes, name: str) -> bool:
    """Whether a mask has colours and no values."""
    with opened(content, name) as (image, _):
        return image.mode in ("RGB", "RGBA") and not all(map(_is_grey, _few_colors(image)))


def shown_colors(decoder: object, content: bytes, name: str) -> dict[int, Color]:
    """The colour in which a palette shows each value, if the mask is read by its values."""
    if not isinstance(decoder, IndexMasks | LegendMasks):
        return {}
    with opened(content, name) as (image, _):
        if image.mode != "P" or (isinstance(decoder, LegendMasks) and decoder.is_colored(content, name)):
            return {}
        colors = _used_colors(image)
        return {color[0]: color for color in colors.values()} if _is_grey_palette(colors) else colors


def _used_colors(image: Image.Image) -> dict[int, Color]:
    used = np.flatnonzero(image.histogram()).tolist()
    palette = [*(image.getpalette() or ()), *[0] * 768]
    return {index: (palette[3 * index], palette[3 * index + 1], palette[3 * index + 2]) for index in used}


def _few_colors(image: Image.Image) -> set[Color]:
    """An RGB image's colours. With more than there are greys, one that is not grey stands for them."""
    counted: Any = image.convert("RGB").getcolors(256)
    return {color for _, color in counted} if counted else {(-1, 0, 0)}


def _is_grey(color: Color) -> bool:
    return color[0] == color[1] == color[2]


def _is_grey_palette(colors: Mapping[int, Color]) -> bool:
    """PNG optimisers turn a grey mask into a palette of its values. Nobody would choose such colours to look at."""
    levels = {color[0] for color in colors.values()} - {0, IGNORE}
    return all(map(_is_grey, colors.values())) and bool(levels) and max(levels) <= _NEARLY_BLACK


def _codes(colors: np.ndarray) -> np.ndarray:
    wide = colors.astype(np.int32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def _require_grey(pixels: np.ndarray, name: str) -> None:
    colored = (pixels[..., 0] != pixels[..., 1]) | (pixels[..., 0] != pixels[..., 2])
    if colored.any():
        color = pixels[colored][0].tolist()
        raise DataError(f"{name} is a colour mask. Declare each class's colour, such as colors: {{road: {color}}}.")
