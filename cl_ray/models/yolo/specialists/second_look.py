"""The frozen ImageNet network that embeds the crops of objects. It has seen many more kinds of van than the base."""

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
from cl_ray.core.tensors import IMAGENET, Normalize, cast_for_inference, channels_last
from cl_ray.models.yolo.fusing import Fused
from cl_ray.models.yolo.specialists.verdict import CROP, stacked_crops
from cl_ray.store import Objects

PRETRAINED = "mobilenetv3_large_100.ra_in1k"


class Embedder(nn.Module):
    WIDTH = 1280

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
        """Stacked crops, uint8 (N * 160, 160, 3), to unit vectors (N, 1280)."""
        batch = crops.reshape(-1, CROP[1], CROP[0], 3).permute(0, 3, 1, 2)
        return nn.functional.normalize(self.network(self.normalize(batch).to(self.dtype)).float())

    @torch.inference_mode()
    def run(self, crops: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(crops).to(self.device)).cpu().numpy()

    def embed(self, frame: np.ndarray, boxes: Sequence[Sequence[float]]) -> np.ndarray:
        return self.run(stacked_crops(frame, boxes))


def _network(pretrained: bool) -> Any:
    return timm.create_model(PRETRAINED, pretrained=pretrained, num_classes=0)


def _fuse(network: nn.Module) -> None:
    for block in list(network.modules()):
        for (first, conv), (second, norm) in pairwise(list(block.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, BatchNormAct2d):
                setattr(block, first, Fused(conv, norm, norm.act))
                setattr(block, second, nn.Identity())
