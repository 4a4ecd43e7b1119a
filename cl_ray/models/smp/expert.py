"""Masks from a stored segmentation model."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from cl_ray.core.hardware import Hardware
from cl_ray.core.resizing import MOST_NATIVE_PIXELS, fit_area, fit_size, fit_stride, resize
from cl_ray.core.tensors import cast_for_inference, channels_last, to_batch
from cl_ray.models.base import in_groups
from cl_ray.models.smp.network import Segmenter
from cl_ray.store import Network, Objects

LARGEST_LOGITS = 2048
"""Beyond this long side the mask is enlarged, not the logits, which take 4 bytes per class and pixel."""


class SmpExpert:
    """Our own models work at their training frames' scale. Adopted ones work at each frame's, in fp32."""

    def __init__(self, network: Network, objects: Objects, hardware: Hardware) -> None:
        self.classes, self.long_side = network.classes, network.preprocessing["long_side"]
        self.device, self.dtype = hardware.device, hardware.dtype if self.long_side else torch.float32
        self.segmenter = Segmenter(network.architecture, network.preprocessing).eval().to(self.device)
        self.segmenter.smp.load_state_dict(objects.get_tensors(network.weights))
        if self.dtype != torch.float32:
            cast_for_inference(self.segmenter.smp.encoder, self.dtype)
            cast_for_inference(self.segmenter.smp.decoder, self.dtype)
        if self.long_side:
            channels_last(self.segmenter, self.device)

    @torch.inference_mode()
    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[np.ndarray]:
        # A CPU gains nothing from batches: they only push the feature maps out of its cache.
        return in_groups(frames, lambda frame: id(frame) if self.device.type == "cpu" else frame.shape, self._masks)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        if self.long_side:
            return fit_stride((width, height), self.long_side, self.segmenter.stride)
        return fit_area((width, height), MOST_NATIVE_PIXELS)

    def logits(self, images: Tensor) -> Tensor:
        """uint8 (N, 3, H, W) at `input_size`, to fp32 logits that span the same area."""
        model, (height, width) = self.segmenter.smp, images.shape[2:]
        inputs = self.segmenter.normalize(images)
        if not self.long_side:
            stride = self.segmenter.stride if model.requires_divisible_input_shape else 1
            inputs = nn.functional.pad(inputs.contiguous(), (0, -width % stride, 0, -height % stride))
        # The classifier stays in fp32: near a border between classes, bf16 logits would tie.
        logits = model.segmentation_head(model.decoder(model.encoder(inputs.to(self.dtype))).float())
        if not self.long_side:
            logits = logits[..., :height, :width]
        return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] < len(self.classes) else logits

    def _masks(self, frames: list[np.ndarray]) -> list[np.ndarray]:
        height, width = frames[0].shape[:2]
        logits = self.logits(to_batch([resize(f, self.input_size(width, height)) for f in frames]).to(self.device))
        if self.long_side:
            size = fit_size((width, height), min(max(width, height), LARGEST_LOGITS))
            logits = nn.functional.interpolate(logits, size[::-1], mode="bilinear")
        masks = logits.max(1).indices.to(torch.uint8).cpu().numpy()
        return [cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT) for mask in masks]
