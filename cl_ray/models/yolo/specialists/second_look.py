"""A second look at a specialist's claims, for a class that has look-alikes.

A specialist that has seen ambulances and few other vans learns "van". A frozen ImageNet network has seen many kinds,
and how near it puts a crop to the class's own examples tells the two apart with no negatives at all.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import timm
import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn

from cl_ray.core.hardware import Hardware
from cl_ray.core.pretrained import cached_first
from cl_ray.core.resizing import crop
from cl_ray.core.tensors import IMAGENET, Normalize, cast_for_inference, channels_last, to_batch
from cl_ray.models.yolo.fusing import Fused
from cl_ray.store import Objects

PRETRAINED = "mobilenetv3_large_100.ra_in1k"
CROP = (160, 160)


class Embedder(nn.Module):
    def __init__(self, weights: str, objects: Objects, hardware: Hardware) -> None:
        super().__init__()
        self.device, self.dtype = hardware.device, hardware.dtype
        self.normalize, self.network = Normalize(**IMAGENET), _network(pretrained=False)
        self.network.load_state_dict(objects.get_tensors(weights))
        _fuse(self.network.eval())
        cast_for_inference(self.network, self.dtype)
        channels_last(self.eval(), self.device)

    @staticmethod
    def store(objects: Objects) -> str:
        return objects.put_tensors(cached_first(lambda: _network(pretrained=True), PRETRAINED).state_dict())

    def forward(self, crops: Tensor) -> Tensor:
        """uint8 (N, 3, 160, 160) to unit vectors (N, 1280)."""
        return nn.functional.normalize(self.network(self.normalize(crops).to(self.dtype)).float())

    @torch.inference_mode()
    def embed(self, frame: np.ndarray, boxes: Sequence[Sequence[float]]) -> np.ndarray:
        # One at a time, so that an object's score does not depend on how many others there are.
        images = (to_batch([crop(frame, box, CROP)]) for box in boxes)
        return np.concatenate([self(image.to(self.device)).cpu().numpy() for image in images])


def _network(pretrained: bool) -> Any:
    return timm.create_model(PRETRAINED, pretrained=pretrained, num_classes=0)


def _fuse(network: nn.Module) -> None:
    for block in list(network.modules()):
        for (first, conv), (second, norm) in pairwise(list(block.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, BatchNormAct2d):
                setattr(block, first, Fused(conv, norm, norm.act))
                setattr(block, second, nn.Identity())
