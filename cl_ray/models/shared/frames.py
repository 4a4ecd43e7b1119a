"""Labelled frames as the backbone's features, and their masks as each class's share of each cell."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from cl_ray.core.resizing import fit_stride, resize
from cl_ray.data.examples import Split
from cl_ray.models.shared.backbone import CachedBackbone
from cl_ray.models.shared.decoder import PIXELS_PER_CELL
from cl_ray.models.shared.statistics import CELLS

CHUNK = 8


class Encoded(NamedTuple):
    image: np.ndarray
    """At the backbone's input size."""
    features: Tensor
    """(rows, columns, width)."""
    targets: Tensor
    """Each class's share of each cell: (classes, CELLS * rows, CELLS * columns). Unlabelled pixels have none."""


class EncodedFrames:
    def __init__(self, split: Split, backbone: CachedBackbone, long_side: int) -> None:
        self.split, self.backbone, self.long_side = split, backbone, long_side

    def __len__(self) -> int:
        return len(self.split)

    def area(self) -> Tensor:
        """Labelled cells by class, from the masks alone."""
        with ThreadPoolExecutor(4) as pool:
            areas = pool.map(lambda index: self._targets(index).sum((1, 2)).double(), range(len(self)))
            return torch.stack(list(areas)).sum(0)

    def read(self, indices: Sequence[int]) -> Iterator[Encoded]:
        device = self.backbone.hardware.device
        with ThreadPoolExecutor(4) as pool:
            for first in range(0, len(indices), CHUNK):
                chunk = indices[first : first + CHUNK]
                images, targets = list(pool.map(self._image, chunk)), pool.map(self._targets, chunk)
                for image, features, own in zip(images, self.backbone.features(images), targets, strict=True):
                    yield Encoded(image, features, own.to(device))

    def _size(self, pixels: np.ndarray) -> tuple[int, int]:
        return fit_stride(pixels.shape[1::-1], self.long_side, self.backbone.patch)

    def _image(self, index: int) -> np.ndarray:
        frame = self.split.image(index)
        return resize(frame, self._size(frame))

    def _targets(self, index: int) -> Tensor:
        mask, classes = self.split.mask(index), len(self.split.classes)
        columns, rows = (side // self.backbone.patch * CELLS for side in self._size(mask))
        size = columns * PIXELS_PER_CELL, rows * PIXELS_PER_CELL
        labels = np.minimum(cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT), classes).astype(np.int32)
        cells = np.arange(rows * columns, dtype=np.int32).reshape(rows, 1, columns, 1)
        bins = labels.reshape(rows, PIXELS_PER_CELL, columns, PIXELS_PER_CELL) * cells.size + cells
        counts = np.bincount(bins.ravel(), minlength=(classes + 1) * cells.size).reshape(-1, rows, columns)
        return torch.from_numpy(counts[:classes].astype(np.float32)) / PIXELS_PER_CELL**2
