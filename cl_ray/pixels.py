"""From RGB arrays to a network's input."""

from collections.abc import Sequence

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
