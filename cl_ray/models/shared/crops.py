"""A decoder's training batches: crops of frames that are already encoded, from a window of bounded size."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cl_ray.config import TrainSettings
from cl_ray.engine.batches import Batch, Batches
from cl_ray.models.shared.frames import Encoded, EncodedFrames
from cl_ray.models.shared.statistics import CELLS, patch_weights

WINDOW_BYTES = 300 * 2**20
Prepare = Callable[[int, Encoded], tuple[Tensor, Tensor, Tensor]]
"""From a frame's index and encoding to the decoder's prior, its projected features, and its targets."""


class _Ready(NamedTuple):
    """One frame, with each tensor as (channels, rows * scale, columns * scale)."""

    tensors: dict[str, Tensor]
    chances: np.ndarray
    """(rows, columns): rare classes are drawn more often."""

    @property
    def bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors.values())


class CropSampler:
    """The frames are shuffled and cut into windows that fit in memory, and each window gets its share of the steps."""

    def __init__(self, frames: EncodedFrames, prepare: Prepare, weights: Tensor, settings: TrainSettings) -> None:
        assert settings.steps and settings.image_size
        self.frames, self.prepare, self.weights, self.settings = frames, prepare, weights, settings
        self.steps, patch = settings.steps, frames.backbone.patch
        self.scales = {"images": patch, "prior": CELLS, "projected": 1, "targets": CELLS}
        self.crop = np.maximum(np.broadcast_to(settings.image_size, 2)[::-1] // patch, 1)
        # More frames than crops would be encoded for nothing.
        order = np.random.default_rng(settings.seed).permutation(len(frames))[: self.steps * settings.batch_size]
        count = -(-len(order) * self._load(order[:1].tolist())[0].bytes // WINDOW_BYTES)
        self.windows = np.array_split(order, min(count, len(order)))
        self._number, self._window = -1, list[_Ready]()

    def batches(self) -> Batches:
        return Batches(len(self.frames), self.settings.batch_size, self.settings.seed, self._make, background=False)

    def _load(self, indices: Sequence[int]) -> list[_Ready]:
        window = []
        for index, frame in zip(indices, self.frames.read(indices), strict=True):
            prior, projected, targets = (tensor.cpu() for tensor in self.prepare(index, frame))
            tensors = {
                "images": torch.tensor(frame.image).permute(2, 0, 1),
                "prior": prior.half(),
                "projected": projected.half(),
                "targets": targets.half(),
            }
            window.append(_Ready(tensors, patch_weights(targets, self.weights).double().numpy() + 1e-9))
        return window

    def _make(self, indices: list[int], step: int, rng: np.random.Generator) -> Batch:
        if (number := step * len(self.windows) // self.steps) != self._number:
            self._window = []  # Before the next is loaded.
            self._number, self._window = number, self._load(self.windows[number].tolist())
            self._totals = np.array([ready.chances.sum() for ready in self._window])
        drawn = rng.choice(len(self._window), len(indices), p=self._totals / self._totals.sum())
        chosen = [self._window[index] for index in drawn]
        size = np.min([self.crop, *(ready.chances.shape for ready in chosen)], axis=0)
        crops = [self._cut(ready, size, rng) for ready in chosen]
        batch = {name: torch.stack([crop[name] for crop in crops]).float() for name in self.scales}
        gains = 1 + rng.normal(0, self.settings.jitter / 2, (len(crops), 3, 1, 1))
        batch["images"] *= torch.from_numpy(gains).float()
        # The features are only reordered, so this is no true mirror image, but it regularises all the same.
        mirrored = rng.random() < 0.5
        return {
            name: (tensor.flip(-1) if mirrored else tensor).contiguous(memory_format=torch.channels_last)
            for name, tensor in batch.items()
        }

    def _cut(self, ready: _Ready, size: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        grid = ready.chances.shape
        patch = np.unravel_index(rng.choice(ready.chances.size, p=ready.chances.ravel() / ready.chances.sum()), grid)
        corner = np.clip(patch - rng.integers(size), 0, grid - size)
        return {
            name: tensor[:, top : top + height, left : left + width]
            for name, tensor in ready.tensors.items()
            for top, left, height, width in [np.r_[corner, size] * self.scales[name]]
        }
