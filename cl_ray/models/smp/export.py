"""An smp expert as an ONNX graph."""

from typing import Any

import torch
from torch import Tensor, nn

from cl_ray.graphs.tracing import GraphFolder, as_batch, free_sizes
from cl_ray.models.base import Json
from cl_ray.models.smp.expert import LARGEST_LOGITS, SmpExpert

OUTPUTS = {"mask": ("high", "wide"), "logits": (None, "rows", "columns")}


def export(expert: SmpExpert, graphs: GraphFolder, name: str) -> Json:
    graph, file = SmpGraph(expert), f"experts/{name}.onnx"
    if not expert.long_side:
        return {"segmenter": {"file": graphs.write(file, graph, free_sizes(), OUTPUTS), "long_side": None}}
    stride = expert.segmenter.stride
    graphs.write(file, graph, free_sizes(stride), OUTPUTS, with_mask_size=True, fp32="last")
    return {
        "segmenter": {"file": file, "long_side": expert.long_side, "stride": stride, "largest_mask": LARGEST_LOGITS}
    }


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


class SmpGraph(nn.Module):
    def __init__(self, expert: Any) -> None:
        super().__init__()
        self.expert, self.segmenter = expert, expert.segmenter
        for name, layer in list(self.segmenter.named_modules()):
            if isinstance(layer, nn.AdaptiveAvgPool2d) and layer.output_size not in (1, (1, 1)):
                self.segmenter.set_submodule(name, _GridPool(layer.output_size))

    def forward(self, image: Tensor, mask_size: Any = None) -> tuple[Tensor, Tensor]:
        """The mask at `mask_size`, (width, height), and the logits at the network's own resolution."""
        enlarged = logits = self.expert.logits(as_batch(image))
        if mask_size is not None:
            enlarged = nn.functional.interpolate(logits, [mask_size[1], mask_size[0]], mode="bilinear")
        return enlarged[0].argmax(0).to(torch.uint8), logits[0]
