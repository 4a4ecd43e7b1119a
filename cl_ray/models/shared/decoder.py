"""What a domain or an added class has of its own: a linear head on the features, and a decoder that sharpens it."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from cl_ray.models.base import inherit_rows
from cl_ray.models.shared.statistics import CELLS
from cl_ray.store import Network, Objects

PIXELS_PER_CELL = 4
NEIGHBOURS = 9
DILATIONS = (1, 2)


def _block(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Module:
    padding = dilation if kernel == 3 else 0
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Decoder(nn.Module):
    """Corrects the head's output from the frame's own edges and, unless `rank` is 0, from the features."""

    def __init__(self, classes: int, rank: int, channels: int) -> None:
        super().__init__()
        self.edges = nn.Sequential(_block(3, 16, PIXELS_PER_CELL, PIXELS_PER_CELL), _block(16, 16))
        self.patches = None
        if rank:
            mix = _block(rank, 96, 1), _block(96, 96, groups=96), nn.Conv2d(96, 16 * CELLS**2, 1)
            self.patches = nn.Sequential(nn.Dropout2d(0.2), *mix, nn.PixelShuffle(CELLS))
        # The layers that have a row for each class stand apart, so that another class list can inherit them by name.
        self.from_prior = nn.Conv2d(classes, channels, 1, bias=False)
        self.from_maps = nn.Conv2d(32 if rank else 16, channels, 1, bias=False)
        self.fuse = nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))
        self.local = _block(channels, channels)
        wide = _block(channels, 48, stride=2), _block(48, 48, dilation=2), nn.Conv2d(48, channels, 1)
        self.context = nn.Sequential(*wide, nn.Upsample(scale_factor=2))
        self.last = _block(channels, channels)
        self.residual = nn.Conv2d(channels, classes, 1)
        self.affinity = nn.Conv2d(channels, NEIGHBOURS * len(DILATIONS), 1)
        self.log_gain = nn.Parameter(torch.zeros(()))
        # Untrained, it passes the head's answer on, slightly smoothed.
        for parameter in (*self.residual.parameters(), *self.affinity.parameters()):
            nn.init.zeros_(parameter)
        self.affinity.get_parameter("bias").data[NEIGHBOURS // 2 :: NEIGHBOURS] = 1

    def forward(self, images: Tensor, prior: Tensor, projected: Tensor) -> Tensor:
        """Images (N, 3, H, W) from 0 to 255, the head's output (N, classes, CELLS * rows, CELLS * columns) and the
        projected features (N, rank, rows, columns), to logits shaped like the head's output."""
        size = PIXELS_PER_CELL * prior.shape[2], PIXELS_PER_CELL * prior.shape[3]
        pixels = nn.functional.interpolate(images.float(), size, mode="bilinear")
        sample = pixels[..., ::8, ::8]
        mean = sample.mean((1, 2, 3), keepdim=True)
        deviation = (sample - mean).square().mean((1, 2, 3), keepdim=True).sqrt()
        maps = self.edges((pixels - mean) / (deviation + 1))
        if self.patches is not None:
            maps = torch.cat([maps, self.patches(projected)], 1)
        maps = self.fuse(self.from_maps(maps) + self.from_prior(3 * prior))
        maps = maps + self.local(maps)
        maps = self.last(maps + self.context(maps))
        logits = (8 * self.log_gain.exp() * prior + self.residual(maps).float()).contiguous()
        affinities = self.affinity(maps).float().contiguous().split(NEIGHBOURS, 1)
        for affinity, dilation in zip(affinities, DILATIONS, strict=True):
            logits = _propagate(logits, affinity, dilation)
        return logits

    def hidden_weights(self) -> list[Tensor]:
        """Of the convolutions that mix channels and give no output."""
        layers = (layer for layer in self.modules() if layer not in (self.residual, self.affinity))
        return [layer.weight for layer in layers if isinstance(layer, nn.Conv2d) and layer.groups == 1]

    def inherit(self, parent: "Decoder", classes: Sequence[str], their_classes: Sequence[str]) -> None:
        state, own = parent.state_dict(), self.state_dict()
        for key in ("residual.weight", "residual.bias"):
            state[key] = inherit_rows(own[key], classes, state[key], their_classes)
        silent, theirs = torch.zeros_like(own["from_prior.weight"]).transpose(0, 1), state["from_prior.weight"]
        state["from_prior.weight"] = inherit_rows(silent, classes, theirs.transpose(0, 1), their_classes).transpose(
            0, 1
        )
        self.load_state_dict(state)


def _propagate(logits: Tensor, affinity: Tensor, dilation: int) -> Tensor:
    """Replace each cell's logits by a predicted mix of its 3x3 neighbours', the same for every class."""
    shares = (2 * affinity).softmax(1).split(1, 1)
    padded = nn.functional.pad(logits, (dilation,) * 4, mode="replicate")
    windows = [slice(0, -2 * dilation), slice(dilation, -dilation), slice(2 * dilation, None)]
    neighbours = [padded[:, :, rows, columns] for rows in windows for columns in windows]
    mixed = shares[0] * neighbours[0]
    for share, neighbour in zip(shares[1:], neighbours[1:], strict=True):
        mixed = mixed + share * neighbour
    return mixed


class SegmentationHead(nn.Module):
    """From the backbone's features to logits. Only the decoder is trained by gradient descent."""

    def __init__(self, width: int, classes: int, rank: int, channels: int) -> None:
        super().__init__()
        self.outputs = [classes * CELLS**2, rank]
        self.linear = nn.Linear(width, sum(self.outputs)).requires_grad_(False)
        self.decoder = Decoder(classes, rank, channels)

    @classmethod
    def load(cls, network: Network, objects: Objects) -> Self:
        sizes = (network.architecture[key] for key in ("outputs", "rank", "channels"))
        head = cls(network.root.architecture["width"], *sizes)
        head.load_state_dict(objects.get_tensors(network.weights))
        return head.eval()

    @property
    def matrices(self) -> tuple[Tensor, Tensor]:
        """The closed-form head (width + 1, classes, cells) and the projection (width + 1, rank), constants last."""
        head, projection = torch.cat([self.linear.weight.T, self.linear.bias[None]]).split(self.outputs, 1)
        return head.unflatten(1, (-1, CELLS**2)), projection

    def set_matrices(self, head: Tensor, projection: Tensor) -> None:
        matrix = torch.cat([part.cpu().float() for part in (head.flatten(1), projection)], 1)
        self.linear.load_state_dict({"weight": matrix[:-1].T, "bias": matrix[-1]})

    def project(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(N, rows, columns, width) to the decoder's `prior` and `projected`."""
        outputs = self.linear(features).permute(0, 3, 1, 2)
        return nn.functional.pixel_shuffle(outputs[:, : self.outputs[0]], CELLS), outputs[:, self.outputs[0] :]

    def forward(self, images: Tensor, features: Tensor) -> Tensor:
        return self.decoder(images, *self.project(features))
