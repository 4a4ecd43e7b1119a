"""Ultralytics' mosaic, mixup and colour augmentation, fed from our own datasets."""

import cl_ray.models.yolo.offline  # noqa: F401

# isort: split
from typing import Any, ClassVar

import numpy as np
import torch
from ultralytics.data.augment import Compose, MixUp, Mosaic, RandomFlip, RandomHSV, RandomPerspective
from ultralytics.utils.instance import Instances

from cl_ray.config import TrainSettings
from cl_ray.core.resizing import shrink
from cl_ray.core.tensors import to_batch
from cl_ray.data.examples import Split
from cl_ray.engine.batches import Batch, Batches, Decoded


class _Source:
    """What Ultralytics' transforms ask of a dataset."""

    cache = "ram"
    buffer: ClassVar[list[int]] = []

    def __init__(self, split: Split, size: int) -> None:
        self.split, self.size = split, size
        self.decoded = Decoded(self._load)

    def __len__(self) -> int:
        return len(self.split)

    def get_image_and_label(self, index: int) -> dict[str, Any]:
        image, boxes, labels = self.decoded[index]
        instances = Instances(boxes.copy(), np.zeros((0, 0, 2), np.float32), bbox_format="xyxy", normalized=True)
        shapes = {"ori_shape": image.shape[:2], "resized_shape": image.shape[:2]}
        return {"img": image.copy(), "cls": labels.copy(), "instances": instances, "im_file": "", **shapes}

    def _load(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        image, boxes = self.split.image(index), self.split.boxes(index)
        kept = ~(boxes.crowd | boxes.difficult)
        corners = boxes.xyxy[kept] / np.array(image.shape[1::-1] * 2, np.float32)
        return shrink(image, self.size), corners, boxes.labels[kept, None].astype(np.float32)


def mosaics(split: Split, settings: TrainSettings, size: int, steps: int) -> Batches:
    """Batches in the form that Ultralytics' loss takes, with `bboxes` as centre and size from 0 to 1."""
    source = _Source(split, size)

    def pipeline(mosaic: float, mixup: float) -> Any:
        affine = RandomPerspective(translate=0.1, scale=0.5, size=(size, size))
        placed = Compose([Mosaic(source, imgsz=size, p=mosaic), affine])
        # Hue turns either way at random, so it does not matter that RandomHSV expects BGR.
        return Compose([placed, MixUp(source, placed, p=mixup), RandomHSV(0.015, 0.7, 0.4), RandomFlip(0.5)])

    early, late = pipeline(settings.mosaic, settings.mixup), pipeline(0, 0)

    def make(indices: list[int], step: int, rng: np.random.Generator) -> Batch:
        transform = early if step < steps * (1 - settings.close_mosaic) else late
        samples = [transform(source.get_image_and_label(index)) for index in indices]
        for sample in samples:
            sample["instances"].convert_bbox("xywh")
            sample["instances"].normalize(size, size)
        labels = {
            "bboxes": [sample["instances"].bboxes for sample in samples],
            "cls": [sample["cls"] for sample in samples],
            "batch_idx": [np.full(len(sample["cls"]), index) for index, sample in enumerate(samples)],
        }
        tensors = {name: torch.from_numpy(np.concatenate(parts)).float() for name, parts in labels.items()}
        return {"images": to_batch([sample["img"] for sample in samples]), **tensors}

    return Batches(len(split), settings.batch_size, settings.seed, make)
