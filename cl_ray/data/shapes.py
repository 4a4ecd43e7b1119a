"""What people draw in labelling tools, and the one rule by which it becomes a mask."""

import io
import math
import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image, ImageDraw

from cl_ray.core.errors import DataError
from cl_ray.data.brush import decode_brush
from cl_ray.data.images import MAX_FILE_BYTES, MAX_PIXELS, admit, read_image
from cl_ray.data.text import expecting
from cl_ray.io import files

MAX_SHAPES = 10_000
"""Of one image."""
MAX_OUTLINE = 1_000_000
"""Pixels round one polygon."""
Box = tuple[float, float, float, float]
Size = tuple[int, int]


class Patch(NamedTuple):
    left: int
    top: int
    covered: np.ndarray
    """bool, height x width."""


class Region(Protocol):
    def patch(self, size: Size) -> Patch:
        """The pixels that it covers in an image of this size."""

    def bounds(self, size: Size) -> Box: ...


@dataclass(frozen=True, slots=True)
class Polygon:
    coordinates: bytes
    """float64 x and y in turn."""
    inclusive: bool = False
    """Whether the points are pixels, as in LabelMe, and not positions between pixels."""

    @classmethod
    def of(cls, points: object, inclusive: bool = False) -> "Polygon":
        array = np.asarray(points, np.float64)
        if array.size % 2 or not array.size or not np.isfinite(array).all():
            raise ValueError("a polygon's points are not pairs of numbers")
        return cls(array.tobytes(), inclusive)

    @property
    def points(self) -> np.ndarray:
        return np.frombuffer(self.coordinates).reshape(-1, 2)

    def bounds(self, size: Size) -> Box:
        (x1, y1), (x2, y2) = self.points.min(axis=0).tolist(), self.points.max(axis=0).tolist()
        return x1, y1, x2, y2

    def patch(self, size: Size) -> Patch:
        points = self.points
        if np.abs(points - np.roll(points, 1, axis=0)).max(axis=1).sum() > MAX_OUTLINE:
            raise ValueError(f"a polygon is more than {MAX_OUTLINE:,} pixels round")
        left, top = np.floor(points.min(axis=0)).clip(0, size).astype(int).tolist()
        right, bottom = (np.ceil(points.max(axis=0)) + 1).clip(0, size).astype(int).tolist()
        if len(points) < 3 or right <= left or bottom <= top:
            return Patch(0, 0, np.zeros((0, 0), bool))
        outline = (points - (left, top)).ravel().tolist()
        if self.inclusive:
            image = Image.new("1", (right - left, bottom - top))
            ImageDraw.Draw(image).polygon(outline, fill=1, outline=1)
            return Patch(left, top, np.asarray(image).astype(np.uint8) > 0)
        from faster_coco_eval.core import mask as coco_masks

        return Patch(
            left, top, coco_masks.decode(coco_masks.frPyObjects([outline], bottom - top, right - left))[..., 0] > 0
        )


class _Pixels:
    """A region that is given pixel by pixel."""

    def patch(self, size: Size) -> Patch:
        raise NotImplementedError

    def bounds(self, size: Size) -> Box:
        left, top, covered = self.patch(size)
        columns, rows = np.flatnonzero(covered.any(axis=0)), np.flatnonzero(covered.any(axis=1))
        if not len(rows):
            return 0, 0, 0, 0
        return left + int(columns[0]), top + int(rows[0]), left + int(columns[-1]) + 1, top + int(rows[-1]) + 1


@dataclass(frozen=True)
class Runs(_Pixels):
    """Lengths of unpainted and painted pixels in turn: COCO's go by columns, and CVAT's by rows within a box."""

    lengths: bytes
    size: Size
    by_columns: bool
    corner: tuple[int, int] | None = None
    """Its left and top, unless it is of the whole image."""

    @classmethod
    def of(cls, lengths: Iterable[int], size: Size, by_columns: bool, corner: tuple[int, int] | None = None) -> "Runs":
        array = np.fromiter(lengths, np.int64)
        if min(size) < 0 or size[0] * size[1] > MAX_PIXELS:
            raise ValueError(f"a mask is {size[0]}x{size[1]}; the limit is {MAX_PIXELS:,} pixels")
        if ((array < 0) | (array > MAX_PIXELS)).any() or array.sum() != size[0] * size[1]:
            raise ValueError(f"a mask's runs do not add up to its size of {size[0]}x{size[1]}")
        return cls(array.astype(np.int32).tobytes(), size, by_columns, corner)

    def patch(self, size: Size) -> Patch:
        if self.corner is None and self.size != size:
            raise ValueError(f"a mask is {self.size[0]}x{self.size[1]}, but its image is {size[0]}x{size[1]}")
        lengths = np.frombuffer(self.lengths, np.int32)
        flat = np.repeat(np.arange(len(lengths)) % 2 > 0, lengths)
        return Patch(
            *self.corner or (0, 0), flat.reshape(self.size).T if self.by_columns else flat.reshape(self.size[::-1])
        )


@dataclass(frozen=True)
class Brush(_Pixels):
    """Label Studio's."""

    rle: bytes

    def patch(self, size: Size) -> Patch:
        return Patch(0, 0, decode_brush(self.rle, size))


@dataclass(frozen=True)
class Stencil(_Pixels):
    """A picture that is bright where the region is."""

    source: str | bytes
    """A location, or an image file's contents."""
    corner: tuple[int, int] | None = None

    def patch(self, size: Size) -> Patch:
        if isinstance(self.source, str) and self.source.endswith(".npy"):
            values = np.load(io.BytesIO(files.read_bytes(self.source, MAX_FILE_BYTES)), allow_pickle=False)
        else:
            values = read_image(self.source).max(axis=2)
        if self.corner is None and values.shape != size[::-1]:
            raise ValueError(f"a mask is {values.shape[1]}x{values.shape[0]}, but its image is {size[0]}x{size[1]}")
        return Patch(*self.corner or (0, 0), values > values.max() // 2)


class Shape(NamedTuple):
    """One object: a box, an outline, or both."""

    label: str
    box: Box | None = None
    regions: tuple[Region, ...] = ()
    is_outline: bool = True
    """False for a turned box, whose region is no outline of an object."""
    layer: int = 0
    crowd: bool = False
    difficult: bool = False

    @property
    def has_outline(self) -> bool:
        return bool(self.regions) and self.is_outline

    def bounds(self, size: Size) -> Box:
        if self.box:
            return self.box
        x1, y1, x2, y2 = zip(*(region.bounds(size) for region in self.regions), strict=True)
        return min(x1), min(y1), max(x2), max(y2)


@dataclass(slots=True)
class Drawing:
    """One image's labels."""

    shapes: list[Shape]
    size: Size = (0, 0)
    """Of the image that they were drawn on, where the tool records it."""
    skipped: list[str] = field(default_factory=list)
    """The kind of each thing that is neither a box nor a region, as a plural."""


def corners(box: Box) -> np.ndarray:
    x1, y1, x2, y2 = box
    return np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])


def turned(points: np.ndarray, degrees: float, pivot: Sequence[float]) -> np.ndarray:
    """Clockwise, as the picture is seen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return ((points - pivot) @ np.array([(cos, sin), (-sin, cos)]) + pivot).round(6)


def rectangle(label: str, box: Box, degrees: float = 0, pivot: Sequence[float] | None = None) -> Shape:
    """A box, perhaps turned about `pivot` or else its centre. Detection then takes the upright box round it."""
    if not degrees % 360:
        return Shape(label, box)
    points = corners(box)
    return Shape(label, None, (Polygon.of(turned(points, degrees, pivot or points.mean(axis=0))),), is_outline=False)


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    return turned(np.c_[x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)], degrees, (x, y))


def paint(shapes: Sequence[tuple[int, Shape]], size: Size, unpainted: int, name: str) -> np.ndarray:
    """A mask of each shape's value. A higher layer covers a lower one; within a layer, the smaller shape is on top."""
    admit(size, name)
    if len(shapes) > MAX_SHAPES:
        raise DataError(f"{name} has {len(shapes):,} shapes; the limit is {MAX_SHAPES:,} for one image.")
    mask = np.full(size[::-1], unpainted, np.uint8)
    cover = np.empty(size[::-1], np.int32)  # The area of the shape that each pixel shows, within the layer in hand.
    layer = None
    for value, shape in sorted(shapes, key=lambda item: item[1].layer):
        if shape.layer != layer:
            layer = shape.layer
            cover.fill(MAX_PIXELS)
        for region in shape.regions or [Polygon.of(corners(shape.bounds(size)))]:
            left, top, covered = region.patch(size)
            covered = covered[max(-top, 0) : max(size[1] - top, 0), max(-left, 0) : max(size[0] - left, 0)]
            top, left = max(top, 0), max(left, 0)
            window = np.s_[top : top + covered.shape[0], left : left + covered.shape[1]]
            area = np.count_nonzero(covered)
            shown = covered & (cover[window] >= area)
            mask[window][shown], cover[window][shown] = value, area
    return mask


@dataclass(frozen=True)
class PaintedMasks:
    """Masks from drawings that travel with the dataset, packed by `pack`."""

    values: dict[str, int]
    """The index, or IGNORE, of each label."""
    unpainted: int

    @staticmethod
    def pack(drawing: Drawing) -> bytes:
        return pickle.dumps(drawing)  # Never read from a file: only `__call__` gets these bytes.

    def __call__(self, content: bytes, name: str, size: Size) -> np.ndarray:
        drawing = pickle.loads(content) if content else Drawing([])
        shapes = [(self.values[shape.label], shape) for shape in drawing.shapes]
        with expecting(f"The drawing on {name}", "a mask"):
            return paint(shapes, drawing.size if all(drawing.size) else size, self.unpainted, name)
