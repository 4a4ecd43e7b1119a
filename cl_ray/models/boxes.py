"""One frame's detections as tensors."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cl_ray.core.resizing import Letterbox
from cl_ray.core.results import Detection


class Found(NamedTuple):
    boxes: Tensor
    """(K, 4) corners."""
    scores: Tensor
    labels: Tensor

    def pick(self, which: Tensor) -> "Found":
        return Found(self.boxes[which], self.scores[which], self.labels[which])

    def to_frame(self, letterbox: Letterbox) -> "Found":
        boxes, inside = map(torch.from_numpy, letterbox.to_frame(self.boxes.cpu().numpy()))
        return Found(boxes, self.scores.cpu(), self.labels.cpu()).pick(inside)

    def named(self, classes: Sequence[str]) -> list[Detection]:
        rows = zip(self.labels.tolist(), self.scores.tolist(), self.boxes.tolist(), strict=True)
        return [Detection(classes[label], score, tuple(box)) for label, score, box in rows]


def join(parts: Iterable[Found]) -> Found:
    return Found(*map(torch.cat, zip(*parts, strict=True)))


def graph_outputs(heads: int) -> dict[str, tuple[str]]:
    """The outputs of a detector's ONNX graph, each with the name of its axis."""
    return {f"{part}_{head}": (f"candidates_{head}",) for head in range(heads) for part in Found._fields}
