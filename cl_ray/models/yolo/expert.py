"""Detections from a stored YOLO detector and its branches, in one pass through the base."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from cl_ray.core.boxes import CONFIDENCE, detections_of
from cl_ray.core.hardware import Hardware
from cl_ray.core.resizing import Letterbox
from cl_ray.core.results import Detection
from cl_ray.core.tensors import to_batch
from cl_ray.models.base import in_groups
from cl_ray.models.boxes import Found, join
from cl_ray.models.yolo.arbitration import ALL_LABELS, ONE_LABEL, Arbitration, arbitrate
from cl_ray.models.yolo.branch import Branch
from cl_ray.models.yolo.network import Detector, Raw, freeze
from cl_ray.store import Network, Objects
from cl_ray.store.records import digest_of

RARE_SHIFT = -1.5
"""A look-alike that the class is seldom given is proposed from a score of 1/3. Most crops would be faint cars."""
_FROZEN: WeakValueDictionary[tuple[str, str, Hardware], Detector] = WeakValueDictionary()


def frozen_detector(base: Network, objects: Objects, hardware: Hardware) -> Detector:
    """All the experts of a process that grow from one base share it."""
    key = base.weights, digest_of(base.architecture), hardware
    if (detector := _FROZEN.get(key)) is None:
        freeze(detector := Detector.load(base, objects), hardware)
        _FROZEN[key] = detector
    return detector


class Rows(NamedTuple):
    """Some of the classes that the base or a branch scores."""

    output: int
    """0 is the base, and the branches follow."""
    labels: dict[int, int]
    """For each of the rows, the label that it gives."""
    shifts: Sequence[float] = ()
    """Added to the rows' logits."""


class Answerer(NamedTuple):
    """The expert itself, or one specialist."""

    classes: tuple[str, ...]
    parts: list[Rows]


class YoloExpert:
    """A base, or a base with a condition's branch. The branch answers for its own classes, the base for the rest."""

    def __init__(self, network: Network, objects: Objects, hardware: Hardware) -> None:
        base = network.root
        self.is_exact = base.preprocessing.get("precision") == "fp32"
        self.objects, self.hardware = objects, hardware.in_fp32() if self.is_exact else hardware
        self.long_side: int = base.preprocessing["long_side"]
        self.detector = frozen_detector(base, objects, self.hardware)
        self.branches: list[Branch] = []
        # An adopted detector answers as it does in Ultralytics, where one object can have two labels.
        self.rule = ALL_LABELS if self.is_exact and not network.base else ONE_LABEL
        if network.arbitration:
            self.rule = Arbitration.from_json(network.arbitration)

        renamed, kept_by_base = (network.architecture.get(key, {}) for key in ("renamed", "kept_by_base"))
        base_names = [renamed.get(name, name) for name in base.classes]
        self.classes = tuple(dict.fromkeys([*base_names, *network.classes]))
        relearned = [name for name in network.classes if name not in kept_by_base] if network.base else []
        parts = [self._rows(0, base_names, set(base_names) - set(relearned))]
        if relearned:
            parts.append(self._rows(self._load(network), network.classes, set(relearned)))
        self.answerers = [Answerer(self.classes, [part for part in parts if part.labels])]

    def attach(self, specialist: Network) -> None:
        """Answer for a specialist of this base too. One without a branch proposes the base's boxes of look-alikes."""
        if specialist.kind == "branch":
            rows = Rows(self._load(specialist), {row: row for row in range(len(specialist.classes))})
        else:
            names, rare = specialist.architecture["proposed_by"], specialist.architecture.get("rare", ())
            shifts = [RARE_SHIFT * (name in rare) for name in names]
            rows = Rows(0, {specialist.root.classes.index(name): 0 for name in names}, shifts)
        self.answerers.append(Answerer(specialist.classes, [rows]))

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[list[Detection]]:
        found = self.find(frames, CONFIDENCE if confidence is None else confidence)
        return [arbitrate(own, (), confidence, self.rule)[0] for own, *_ in found]

    def outputs(self, images: Tensor) -> list[Raw]:
        """Those of the base and then of each branch."""
        maps, raw = self.detector(images)
        return [raw, *(branch(maps, raw.hidden.get(branch.context, ())) for branch in self.branches)]

    @torch.inference_mode()
    def raw(self, images: Tensor) -> list[Raw]:
        return self.outputs(images.to(self.hardware.device))

    def candidates(self, raws: Sequence[Raw], confidence: float) -> list[list[Found]]:
        """For each answerer and each image, the cells that reach `confidence`."""

        def of(rows: Rows) -> list[Found]:
            raw = raws[rows.output]
            picked, labels = torch.tensor([list(rows.labels), list(rows.labels.values())], device=raw.scores.device)
            scores = raw.scores[:, picked]
            if rows.shifts:
                scores = scores + torch.tensor(rows.shifts, device=scores.device)[:, None]
            by_image = self.detector.head.candidates(raw._replace(scores=scores), confidence)
            return [found._replace(labels=labels[found.labels]) for found in by_image]

        return [[join(parts) for parts in zip(*map(of, each.parts), strict=True)] for each in self.answerers]

    def letterbox(self, frame: np.ndarray) -> Letterbox:
        return Letterbox.of(frame, self.long_side, max(self.detector.head.strides))

    def find(self, frames: Sequence[np.ndarray], confidence: float) -> list[list[list[Detection]]]:
        """For each frame, before arbitration: this expert's own detections, and then each attached specialist's."""

        def run(boxed: list[Letterbox]) -> list[list[list[Detection]]]:
            return self.detections(self.raw(to_batch([letterbox.image for letterbox in boxed])), boxed, confidence)

        return in_groups([self.letterbox(frame) for frame in frames], lambda letterbox: letterbox.image.shape, run)

    def detections(
        self, raws: Sequence[Raw], boxed: Sequence[Letterbox], confidence: float
    ) -> list[list[list[Detection]]]:
        """As `find`, from the outputs for frames of one shape."""
        return [
            [
                detections_of([tensor.cpu().numpy() for tensor in found], answerer.classes, letterbox, confidence)
                for answerer, found in zip(self.answerers, candidates, strict=True)
            ]
            for letterbox, *candidates in zip(boxed, *self.candidates(raws, confidence), strict=True)
        ]

    def _load(self, network: Network) -> int:
        """Run a branch with every frame. Gives the number of its output."""
        self.branches.append(Branch.load(network, self.objects))
        freeze(self.branches[-1], self.hardware)
        return len(self.branches)

    def _rows(self, output: int, names: Sequence[str], wanted: set[str]) -> Rows:
        return Rows(output, {row: self.classes.index(name) for row, name in enumerate(names) if name in wanted})
