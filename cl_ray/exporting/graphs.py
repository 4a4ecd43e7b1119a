"""The product's networks as modules that can be traced. Each takes one RGB image: uint8 (H, W, 3)."""

from typing import Any

import torch
from torch import Tensor, nn

from cl_ray.experts.boxes import Found
from cl_ray.routers.autoencoder import AutoencoderRouter
from cl_ray.routers.statistics import StatisticsRouter, distances


def _batch(image: Tensor) -> Tensor:
    return image[None].permute(0, 3, 1, 2)


class StatisticsGraph(nn.Module):
    def __init__(self, router: StatisticsRouter) -> None:
        super().__init__()
        self.extractor, self.whitening, self.centres = router.extractor, router.whitening, router.centres

    def forward(self, image: Tensor) -> Tensor:
        return distances(self.extractor(_batch(image)), self.whitening, self.centres)[0]


class AutoencoderGraph(nn.Module):
    def __init__(self, router: AutoencoderRouter) -> None:
        super().__init__()
        self.autoencoders = nn.ModuleList(router.autoencoders)

    def forward(self, image: Tensor) -> Tensor:
        return torch.stack([autoencoder({"images": _batch(image)}) for autoencoder in self.autoencoders])


class _GridPool(nn.Module):
    """Adaptive average pooling as two matrix products. ONNX has no operator for it on maps of any size."""

    def __init__(self, cells: Any) -> None:
        super().__init__()
        self.cells: tuple[int, int] = (cells, cells) if isinstance(cells, int) else cells

    def forward(self, maps: Tensor) -> Tensor:
        return self._shares(self.cells[0], maps.shape[2]) @ maps @ self._shares(self.cells[1], maps.shape[3]).T

    @staticmethod
    def _shares(cells: int, side: int) -> Tensor:
        cell, pixel = torch.arange(cells)[:, None], torch.arange(side)
        overlaps = (((pixel + 1) * cells > cell * side) & (pixel * cells < (cell + 1) * side)).float()
        return overlaps / overlaps.sum(1, keepdim=True)


class SegmentationGraph(nn.Module):
    def __init__(self, expert: Any) -> None:
        super().__init__()
        self.expert, self.segmenter = expert, expert.segmenter
        for name, layer in list(self.segmenter.named_modules()):
            if isinstance(layer, nn.AdaptiveAvgPool2d) and layer.output_size not in (1, (1, 1)):
                self.segmenter.set_submodule(name, _GridPool(layer.output_size))

    def forward(self, image: Tensor, mask_size: Any = None) -> tuple[Tensor, Tensor]:
        """The mask at `mask_size`, (width, height), and the logits at the network's own resolution."""
        enlarged = logits = self.expert.logits(_batch(image))
        if mask_size is not None:
            enlarged = nn.functional.interpolate(logits, [mask_size[1], mask_size[0]], mode="bilinear")
        return enlarged[0].argmax(0).to(torch.uint8), logits[0]


class YoloGraph(nn.Module):
    def __init__(self, expert: Any, with_own: bool) -> None:
        """Without its own head, it is a base that is there only for the specialists that pin it."""
        super().__init__()
        self.expert, self.with_own = expert, with_own
        self.detector, self.branches = expert.detector, nn.ModuleList(expert.branches)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """Boxes, scores and labels for each head, with a row for each cell that the head answers for."""
        maps, raw = self.detector(_batch(image))
        raws = [raw, *(branch(maps, raw.hidden.get(branch.context, ())) for branch in self.branches)]
        heads = self.expert.merged([self.detector.head.candidates(raw, 0.0)[0] for raw in raws])
        return tuple(tensor for found in heads[not self.with_own :] for tensor in found)


class FasterRcnnGraph(nn.Module):
    def __init__(self, expert: Any) -> None:
        super().__init__()
        self.model = expert.model

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        (output,) = self.model([_batch(image)[0].float() / 255])
        return tuple(Found(output["boxes"], output["scores"], output["labels"] - 1))


class EmbedderGraph(nn.Module):
    def __init__(self, embedder: nn.Module) -> None:
        super().__init__()
        self.embedder = embedder

    def forward(self, image: Tensor) -> Tensor:
        return self.embedder(_batch(image))[0]
