"""Boxes as a label file has them, and as training wants them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cl_ray.core.errors import DataError
from cl_ray.data.images import Header

Row = tuple[float, float, float, float, int, bool, bool]
"""x1, y1, x2, y2, the dataset's own class index, crowd, difficult."""


@dataclass(frozen=True, eq=False)
class Boxes:
    xyxy: np.ndarray
    """float32, N x 4, in pixels of the upright image."""
    labels: np.ndarray
    """int64, N: indices into the dataset's classes."""
    crowd: np.ndarray
    """bool, N: a region of many objects, which is neither trained on nor counted."""
    difficult: np.ndarray
    """bool, N: an object that is neither trained on nor counted."""

    def __len__(self) -> int:
        return len(self.labels)


class Drawn(NamedTuple):
    rows: np.ndarray
    """N x 7, as in `Row`."""
    size: tuple[int, ...] = (0, 0)
    """Of the image that they were drawn on, where the labels record it."""


def pack(rows: Sequence[Row], size: tuple[float, float] = (0, 0)) -> bytes:
    """28 bytes a box, so that the labels of 150,000 frames can travel with the dataset."""
    return np.array([*size, *(value for row in rows for value in row)], "<f4").tobytes()


def unpack(content: bytes, name: str, size: tuple[int, int]) -> Drawn:
    values = np.frombuffer(content or pack([]), "<f4")
    return Drawn(values[2:].reshape(-1, 7), tuple(np.nan_to_num(values[:2]).astype(int).tolist()))


def settle(drawn: Drawn, header: Header, targets: Sequence[int], name: str) -> tuple[Boxes, Counter[str]]:
    """Map the classes, turn the boxes upright, clip them and drop the empty ones."""
    if not np.isfinite(drawn.rows).all():
        raise DataError(f"{name} has a box whose corners are not all numbers.")
    labels = np.array(targets, np.int64)[drawn.rows[:, 4].astype(int)]
    rows, labels = drawn.rows[labels >= 0], labels[labels >= 0]
    xyxy = rows[:, :4].astype(np.float32)
    width, height = header.size
    if header.is_sideways(drawn.size):
        xyxy = xyxy[:, [1, 0, 3, 2]]
        if header.orientation in (6, 7):
            xyxy[:, [0, 2]] = width - xyxy[:, [2, 0]]
        if header.orientation in (7, 8):
            xyxy[:, [1, 3]] = height - xyxy[:, [3, 1]]
    elif len(rows) and all(drawn.size) and drawn.size != header.size:
        raise DataError(
            f"{name} is {width}x{height}, but its boxes were drawn on an image of {drawn.size[0]}x{drawn.size[1]}. "
            "Use the original image, or correct the size in the labels."
        )

    clipped = xyxy.clip(0, np.array([width, height] * 2, np.float32))
    kept = (clipped[:, 2:] > clipped[:, :2]).all(axis=1)
    moved = (np.abs(clipped - xyxy) > 0.01).any(axis=1)  # Less than that is rounding.
    repairs = +Counter({"boxes of no size dropped": int((~kept).sum()), "boxes clipped": int((moved & kept).sum())})
    return Boxes(clipped[kept], labels[kept], rows[kept, 5] > 0, rows[kept, 6] > 0), repairs
