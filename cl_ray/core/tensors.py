"""From RGB arrays to a network's input, and a network's layout in memory."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def to_batch(images: Sequence[np.ndarray]) -> Tensor:
    """Equal-sized HxWx3 arrays to one uint8 (N, 3, H, W) tensor, channels last in memory."""
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


class Normalize(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) from 0 to 255, to standardised fp32."""
        return (images.float() / 255 - self.mean) / self.std


def cast_for_inference(module: nn.Module, dtype: torch.dtype, except_for: Collection[nn.Module] = ()) -> None:
    """BatchNorm takes half-precision inputs with its statistics in fp32, so it keeps them."""
    for part in module.modules():
        if not isinstance(part, nn.BatchNorm2d) and part not in except_for:
            for tensor in (*part.parameters(recurse=False), *part.buffers(recurse=False)):
                if tensor.is_floating_point():
                    tensor.data = tensor.data.to(dtype)


def channels_last(module: nn.Module, device: torch.device) -> None:
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
