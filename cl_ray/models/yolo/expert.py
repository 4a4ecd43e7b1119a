"""Detections from a stored YOLO detector and its branches, in one pass through the base."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cl_ray.core.boxes import CONFIDENCE
from cl_ray.core.hardware import Hardware
from cl_ray.core.resizing import Letterbox
from cl_ray.core.results import Detection
from cl_ray.core.tensors import to_batch
from cl_ray.models.base import in_groups
from cl_ray.models.boxes import Found, join, suppress
from cl_ray.models.yolo.branch import Branch
from cl_ray.models.yolo.network import Detector, Raw, freeze
from cl_ray.store import Network, Objects


class YoloExpert:
    """A base, or a base with a condition's branch. The branch answers for its own classes, the base for the rest."""

    def __init__(self, network: Network, objects: Objects, hardware: Hardware) -> None:
        base = network.root
        self.objects = objects
        self.hardware = hardware.in_fp32() if base.preprocessing.get("precision") == "fp32" else hardware
        self.long_side: int = base.preprocessing["long_side"]
        self.detector = Detector.load(base, objects)
        freeze(self.detector, self.hardware)
        self.branches: list[Branch] = []
        self.classes = tuple(dict.fromkeys(base.classes + network.classes))
        self.is_adapted = network.base is not None
        if self.is_adapted:
            self.attach(network)
        self._adapted = torch.tensor([self.classes.index(name) for name in network.classes])

    def attach(self, network: Network) -> None:
        """Run another branch of this base with every frame."""
        self.branches.append(Branch.load(network, self.objects))
        freeze(self.branches[-1], self.hardware)

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[list[Detection]]:
        found = self.find(frames, CONFIDENCE if confidence is None else confidence)
        return [own.named(self.classes) for own, *_ in found]

    @torch.inference_mode()
    def raw(self, images: Tensor) -> list[Raw]:
        """The outputs of the base and then of each branch."""
        maps, raw = self.detector(images.to(self.hardware.device))
        return [raw, *(branch(maps, raw.hidden.get(branch.context, ())) for branch in self.branches)]

    def find(self, frames: Sequence[np.ndarray], confidence: float) -> list[list[Found]]:
        """For each frame: this expert's own detections, and then each attached branch's."""
        boxed = [Letterbox.of(frame, self.long_side, max(self.detector.head.strides)) for frame in frames]
        return in_groups(boxed, lambda letterbox: letterbox.image.shape, lambda group: self._find(group, confidence))

    def _find(self, boxed: list[Letterbox], confidence: float) -> list[list[Found]]:
        raws = self.raw(to_batch([letterbox.image for letterbox in boxed]))
        by_head = [self.detector.head.candidates(raw, confidence) for raw in raws]
        return [
            [suppress(found).to_frame(letterbox) for found in self.merged(heads)]
            for letterbox, *heads in zip(boxed, *by_head, strict=True)
        ]

    def merged(self, heads: list[Found]) -> list[Found]:
        """One frame's candidates by head, with those of the base and of a condition's branch made one."""
        if not self.is_adapted:
            return heads
        own, adapted, *others = heads
        labels = self._adapted.to(own.labels.device)
        kept = own.pick((own.labels[:, None] != labels).all(1))
        return [join([kept, adapted._replace(labels=labels[adapted.labels])]), *others]
