"""Fitting frames to a network's input, and boxes back to the frame. It needs no torch: exports carry a copy."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np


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
