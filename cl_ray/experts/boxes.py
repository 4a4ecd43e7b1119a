"""One frame's detections as tensors, and the fitting of frames to a detector's input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from cl_ray.pixels import fit_size
from cl_ray.results import Detection

CONFIDENCE = 0.25
NMS_IOU = 0.7
MOST_CANDIDATES, MOST_DETECTIONS = 3000, 300


class Found(NamedTuple):
    boxes: Tensor
    """(K, 4) corners."""
    scores: Tensor
    labels: Tensor

    def pick(self, which: Tensor) -> "Found":
        return Found(self.boxes[which], self.scores[which], self.labels[which])

    def named(self, classes: Sequence[str]) -> list[Detection]:
        rows = zip(self.labels.tolist(), self.scores.tolist(), self.boxes.tolist(), strict=True)
        return [Detection(classes[label], score, tuple(box)) for label, score, box in rows]


def join(parts: Iterable[Found]) -> Found:
    return Found(*map(torch.cat, zip(*parts, strict=True)))


def suppress(found: Found) -> Found:
    """Non-maximum suppression within each class, best first."""
    found = found.pick(found.scores.argsort(descending=True, stable=True)[:MOST_CANDIDATES])
    return found.pick(batched_nms(found.boxes, found.scores, found.labels, NMS_IOU)[:MOST_DETECTIONS])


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

    def to_frame(self, found: Found) -> Found:
        size, content, corner = (torch.tensor(pair * 2) for pair in (self.frame_size, self.content, self.corner))
        boxes = ((found.boxes.cpu() - corner) * (size / content)).clamp(min=0).minimum(size)
        inside = (boxes[:, 2:] > boxes[:, :2]).all(1)
        return Found(boxes, found.scores.cpu(), found.labels.cpu()).pick(inside)
