"""Fitting frames to a network's input, and boxes back to the frame. It needs no torch: exports carry a copy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

MOST_NATIVE_PIXELS = 9_000_000
"""An adopted segmenter sees frames at their own size up to this, as it needs about 0.45 GB for each megapixel."""


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """To (width, height), without aliasing. Exact halvings first: OpenCV does those many times faster."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return image if image.shape[1::-1] == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def fit_size(size: Sequence[int], long_side: int) -> tuple[int, int]:
    """The (width, height) of the same shape whose long side is `long_side`."""
    scale = long_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def fit_stride(size: Sequence[int], long_side: int, stride: int) -> tuple[int, int]:
    """`fit_size`, with each side at the nearest multiple of `stride`."""
    width, height = (max(1, round(side / stride)) * stride for side in fit_size(size, long_side))
    return width, height


def fit_area(size: Sequence[int], pixels: int) -> tuple[int, int]:
    """The (width, height) of the same shape, shrunk if need be to about that many pixels."""
    return fit_size(size, int(max(size) * min(1, math.sqrt(pixels / (size[0] * size[1])))))


def best_classes(logits: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The argmax of (classes, rows, columns) logits, once they are resized bilinearly to (width, height).

    Between two cells that have the same best class, that class stays the best. So only the borders are interpolated.
    """
    cells = np.ascontiguousarray(logits.transpose(1, 2, 0))
    left, right, across = _neighbours(cells.shape[1], size[0])
    above, below, down = _neighbours(cells.shape[0], size[1])
    flat, columns = cells.reshape(-1, len(logits)), cells.shape[1]

    def widened(rows: np.ndarray, xs: np.ndarray) -> np.ndarray:
        first, second = (flat.take(rows * columns + side[xs], axis=0) for side in (left, right))
        return first + (second - first) * across[xs, None]

    coarse = cells.argmax(2).astype(np.uint8)
    wide = coarse.take(left, axis=1)
    rows, xs = _where(wide != coarse.take(right, axis=1))
    wide[rows, xs] = widened(rows, xs).argmax(1)

    mask = wide[above]
    ys, xs = _where(mask != wide[below])
    upper, lower = widened(above[ys], xs), widened(below[ys], xs)
    mask[ys, xs] = (upper + (lower - upper) * down[ys, None]).argmax(1)
    return mask


def _neighbours(cells: int, pixels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel of an axis: the cells on its two sides, and how far it is towards the second."""
    position = ((np.arange(pixels) + 0.5) * cells / pixels - 0.5).clip(0, cells - 1)
    first = position.astype(np.intp)
    return first, np.minimum(first + 1, cells - 1), (position - first).astype(np.float32)


def _where(condition: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.nonzero`, which is many times slower in two dimensions than in one."""
    return np.divmod(np.flatnonzero(condition), condition.shape[1])


def crop(frame: np.ndarray, box: Sequence[float], size: tuple[int, int]) -> np.ndarray:
    left, top, right, bottom = (int(side) for side in box)
    return resize(frame[top : bottom + 1, left : right + 1], size)


def shrink(frame: np.ndarray, long_side: int) -> np.ndarray:
    """Plain bilinear, which is what the pretrained detectors were trained on."""
    return cv2.resize(frame, fit_size(frame.shape[1::-1], long_side), interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Letterbox:
    """A frame scaled to a long side, and centred on a grey canvas whose sides are multiples of the stride."""

    image: np.ndarray
    frame_size: tuple[int, int]
    content: tuple[int, int]
    corner: tuple[int, int]

    @classmethod
    def of(cls, frame: np.ndarray, long_side: int, stride: int) -> "Letterbox":
        content = shrink(frame, long_side)
        height, width = content.shape[:2]
        wide, high = -width % stride, -height % stride
        left, top = wide // 2, high // 2
        image = cv2.copyMakeBorder(content, top, high - top, left, wide - left, cv2.BORDER_CONSTANT, value=(114,) * 3)
        return cls(image, (frame.shape[1], frame.shape[0]), (width, height), (left, top))

    def to_frame(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K, 4) corners in the frame's pixels, and which of the boxes reach into the frame at all."""
        size, content, corner = (
            np.array(pair * 2, np.float32) for pair in (self.frame_size, self.content, self.corner)
        )
        boxes = ((boxes - corner) * (size / content)).clip(0, size)
        return boxes, (boxes[:, 2:] > boxes[:, :2]).all(1)


def round_up(side: int, stride: int) -> int:
    return -(-side // stride) * stride
