"""Embedding the objects in frames, for the crop classifier to learn from."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cl_ray.core.boxes import overlaps
from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Detection
from cl_ray.data import Boxes
from cl_ray.data.examples import Split
from cl_ray.data.splitting import spread
from cl_ray.models.scoring import predict_split
from cl_ray.models.yolo.arbitration import LOOK_FROM, MOST_LOOKS
from cl_ray.models.yolo.expert import YoloExpert
from cl_ray.models.yolo.specialists.crop_classifier import OTHER, Crops
from cl_ray.models.yolo.specialists.second_look import Embedder
from cl_ray.store import Network, Objects
from cl_ray.store.objects import Pending

MOST_PICTURES, MOST_CONDITION_FRAMES = 256, 100
MOST_GROUPS = 40
ON_OBJECT, ELSEWHERE = 0.6, 0.1
"""A box between these IoUs holds a part of the object, and teaches nothing."""


class CropCollector:
    """It embeds the boxes that the crop check will meet: those of `proposer`, or without one, the base's."""

    def __init__(self, base: Network, proposer: Network | None, objects: Objects, hardware: Hardware) -> None:
        self.detector = YoloExpert(base, objects, hardware)
        if proposer:
            self.detector.attach(proposer)
        self.weights = Embedder.store(objects)
        self.embedder = Embedder(self.weights, objects, hardware)

    def labelled(self, split: Split, *, with_boxes: bool) -> Crops:
        """The labelled objects, and if asked for, the proposer's boxes on them and clear of them."""
        by_frame = []
        for frame, truth, found in self._frames(split, MOST_PICTURES, with_boxes):
            is_usable = ~(truth.crowd | truth.difficult)
            rows = [(box, split.classes[label]) for box, label in zip(truth.xyxy, truth.labels, strict=True)]
            kept = [row for row, usable in zip(rows, is_usable, strict=True) if usable]
            for detection, ious in zip(found, overlaps(found, truth.xyxy), strict=True):
                if ious.max(initial=0) < ELSEWHERE:
                    kept.append((detection.box, OTHER))
                elif ious.max() >= ON_OBJECT and is_usable[ious.argmax()]:
                    kept.append((detection.box, rows[ious.argmax()][1]))
            by_frame.append(self._embed(frame, kept))
        return gather(by_frame)

    def unlabelled(self, split: Split, most: int) -> list[Crops]:
        """For each frame, its boxes under the labels that they were given."""
        frames = self._frames(split, most)
        return [self._embed(frame, [(each.box, each.label) for each in found]) for frame, _, found in frames]

    def _frames(
        self, split: Split, most: int, with_boxes: bool = True
    ) -> Iterator[tuple[np.ndarray, Boxes, list[Detection]]]:
        def find(frames: list[np.ndarray]) -> list[tuple[np.ndarray, Any]]:
            found = self.detector.find(frames, LOOK_FROM) if with_boxes else [[[]] for _ in frames]
            return list(zip(frames, found, strict=True))

        for _, truth, (frame, heads) in predict_split(split, find, spread(len(split), most).tolist()):
            yield frame, truth, heads[-1][:MOST_LOOKS]

    def _embed(self, frame: np.ndarray, rows: Sequence[tuple[Sequence[float], str]]) -> Crops:
        inside = np.array([box for box, _ in rows]).reshape(-1, 4).clip(0, np.tile(frame.shape[1::-1], 2) - 1)
        embeddings = self.embedder.embed(frame, inside.tolist()) if rows else np.zeros((0, Embedder.WIDTH))
        return Crops(
            embeddings.astype(np.float16), np.array([label for _, label in rows], str), np.zeros(len(rows), int)
        )


def gather(by_frame: Sequence[Crops], *, are_ordinary: bool = False) -> Crops:
    """The crops of frames that are in their order of time, with neighbours in one group."""
    empty = Crops(np.zeros((0, Embedder.WIDTH), np.float16), np.zeros(0, str), np.zeros(0, int))
    joined, frames = Crops.join([empty, *by_frame]), len(by_frame)
    groups = np.repeat(np.arange(frames) * min(MOST_GROUPS, frames) // max(1, frames), [len(c) for c in by_frame])
    return Crops(joined.embeddings, joined.labels, groups, frames if are_ordinary else 0)


def ordinary_crops(base: Network, objects: Objects, hardware: Hardware, split: Split) -> Crops:
    """A condition's objects under the base's labels, so that a later class needs no negatives of its own."""
    by_frame = CropCollector(base, None, Pending(objects.folder), hardware).unlabelled(split, MOST_CONDITION_FRAMES)
    return gather(by_frame, are_ordinary=True)
