"""Training crops: a random scale, place, flip and light."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from cl_ray.config import TrainSettings
from cl_ray.core.resizing import fit_size, resize
from cl_ray.core.tensors import to_batch
from cl_ray.data import IGNORE
from cl_ray.data.examples import Split
from cl_ray.engine.batches import Batch, Batches, Decoded

SCALES = (0.67, 1.5)
LABEL_STRIDE = 2
"""The loss looks at every second pixel each way. Neighbours say much the same, and it costs a quarter."""


def crop_size(given: int | tuple[int, int]) -> tuple[int, int]:
    width, height = (given, given) if isinstance(given, int) else given
    return round(width / 32) * 32, round(height / 32) * 32


def crops(split: Split, settings: TrainSettings, working_size: Sequence[int]) -> Batches:
    assert settings.image_size
    size = crop_size(settings.image_size)

    def load(index: int) -> tuple[np.ndarray, np.ndarray]:
        image = split.image(index)
        fitted = fit_size(image.shape[1::-1], max(working_size))
        return resize(image, fitted), cv2.resize(split.mask(index), fitted, interpolation=cv2.INTER_NEAREST_EXACT)

    decoded = Decoded(load)

    def make(indices: list[int], step: int, rng: np.random.Generator) -> Batch:
        images, masks = zip(*(_crop(*decoded[index], size, rng) for index in indices), strict=True)
        images = tuple(_relight(image, settings.jitter, rng) for image in images)
        return {"images": to_batch(images), "masks": torch.from_numpy(np.stack(masks))}

    return Batches(len(split), settings.batch_size, settings.seed, make)


def _crop(
    image: np.ndarray, mask: np.ndarray, size: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    source = np.array(image.shape[1::-1])
    window = np.array(size) / np.exp(rng.uniform(*np.log(SCALES)))
    slack = source - window
    # Drawn from a wider range and then clipped, or the frame's edges would hardly ever be seen.
    corner = slack * np.clip(rng.uniform(-0.2, 1.2, 2), 0, 1)
    flip = rng.random() < 0.5

    def warp(array: np.ndarray, stride: int, interpolation: int, outside: tuple[int, ...]) -> np.ndarray:
        target = (size[0] // stride, size[1] // stride)
        step = window / target
        origin = corner + step / 2 - 0.5
        matrix = np.array([[step[0], 0, origin[0]], [0, step[1], origin[1]]])
        cut = cv2.warpAffine(array, matrix, target, flags=interpolation | cv2.WARP_INVERSE_MAP, borderValue=outside)
        return cv2.flip(cut, 1) if flip else cut

    return warp(image, 1, cv2.INTER_LINEAR, (114,) * 3), warp(mask, LABEL_STRIDE, cv2.INTER_NEAREST, (IGNORE,))


def _relight(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    gamma, gain = np.exp(rng.uniform(-strength, strength, 2))
    tint = np.exp(rng.uniform(-strength, strength, 3) / 4)
    table = np.linspace(0, 1, 256)[:, None, None] ** gamma * gain * tint
    return cv2.LUT(image, (table.clip(0, 1) * 255).round().astype(np.uint8))
