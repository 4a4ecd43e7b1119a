"""A YOLO detector taken apart into layers and a head, so that a branch can leave it at any layer."""

import cl_ray.models.yolo.offline  # noqa: F401

# isort: split
import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv
from ultralytics.nn.tasks import parse_model
from ultralytics.utils.tal import make_anchors
from ultralytics.utils.torch_utils import initialize_weights

from cl_ray.core.hardware import Hardware
from cl_ray.core.tensors import cast_for_inference, channels_last
from cl_ray.models.boxes import Found
from cl_ray.models.yolo.architecture import check
from cl_ray.models.yolo.fusing import Fused
from cl_ray.store import Network, Objects

Maps = dict[int, Tensor]
"""Layers' outputs by their numbers. The input image is -1."""


class Raw(NamedTuple):
    """A head's outputs, with one column for each cell of each scale."""

    boxes: Tensor
    """(N, 4 * bins, cells): logits of the distances to a box's sides."""
    scores: Tensor
    """(N, classes, cells) logits."""
    hidden: dict[str, list[Tensor]]
    """For the `box` and `class` towers, the last hidden features at each scale."""


class Head(nn.Module):
    """The one-to-many head. YOLO26's one-to-one twin is left out, as it is in Ultralytics' own default prediction."""

    def __init__(self, detect: Any, strides: Sequence[int]) -> None:
        super().__init__()
        self.towers: Any = nn.ModuleDict({"box": detect.cv2, "class": detect.cv3})
        self.sources, self.bins, self.strides = list(detect.f), int(detect.reg_max), list(strides)

    def hidden(self, inputs: Sequence[Tensor], tower: str) -> list[Tensor]:
        return [layers[1](layers[0](x)) for layers, x in zip(self.towers[tower], inputs, strict=True)]

    def forward(self, inputs: Sequence[Tensor]) -> Raw:
        hidden = {tower: self.hidden(inputs, tower) for tower in self.towers}
        boxes, scores = (
            torch.cat([layers[2](x.float()).flatten(2) for layers, x in zip(self.towers[tower], maps, strict=True)], 2)
            for tower, maps in hidden.items()
        )
        return Raw(boxes, scores, hidden)

    def candidates(self, raw: Raw, confidence: float) -> list[Found]:
        """For each image, the cells whose best class reaches `confidence`. Only their boxes are decoded."""
        best = ((boxes, *logits.max(0)) for boxes, logits in self.decode(raw, confidence))
        return [Found(boxes, logits.sigmoid(), labels) for boxes, logits, labels in best]

    def decode(self, raw: Raw, confidence: float) -> list[tuple[Tensor, Tensor]]:
        """For each image, the corners (K, 4) and the logits (classes, K) of the cells that reach `confidence`."""
        centres, strides = make_anchors([maps[:, :1].float() for maps in raw.hidden["box"]], self.strides)
        found = []
        for boxes, logits in zip(raw.boxes, raw.scores, strict=True):
            cells = (logits.amax(0).sigmoid() >= confidence).nonzero()[:, 0]
            sides = self.distances(boxes[:, cells].T)
            corners = torch.cat([centres[cells] - sides[:, :2], centres[cells] + sides[:, 2:]], 1)
            found.append((corners * strides[cells], logits[:, cells]))
        return found

    def distances(self, logits: Tensor) -> Tensor:
        """(K, 4 * bins) to (K, 4), in cells."""
        if self.bins == 1:
            return logits
        return logits.unflatten(1, (4, self.bins)).softmax(2) @ torch.arange(self.bins).to(logits)


class Detector(nn.Module):
    def __init__(self, architecture: Mapping[str, Any]) -> None:
        super().__init__()
        check(architecture["model"], "The stored detector")
        # Ultralytics sizes the class tower by the number of classes, and fine-tuning keeps the pretrained size.
        model, width = architecture["model"], architecture["class_width"]
        layers, _ = parse_model({**copy.deepcopy(model), "nc": width}, ch=3, verbose=False)
        for tower in layers[-1].cv3:
            tower[2] = nn.Conv2d(width, model["nc"], 1)
        initialize_weights(layers)
        self.layers = layers[:-1]
        self.head = Head(layers[-1], architecture["strides"])

    @classmethod
    def load(cls, network: Network, objects: Objects) -> "Detector":
        detector = cls(network.architecture)
        detector.load_state_dict(objects.get_tensors(network.weights))
        return detector.eval()

    def maps(self, images: Tensor, stop: int | None = None) -> Maps:
        """uint8 (N, 3, H, W) through the layers before `stop`."""
        scaled = images.to(next(self.layers.parameters()).dtype).div_(255)
        return run_layers(list(self.layers)[:stop], {-1: scaled})

    def forward(self, images: Tensor) -> tuple[Maps, Raw]:
        maps = self.maps(images)
        return maps, self.head([maps[index] for index in self.head.sources])


def run_layers(layers: Iterable[Any], maps: Maps) -> Maps:
    maps = dict(maps)
    for layer in layers:
        inputs = [maps[layer.i + source if source < 0 else source] for source in _as_list(layer.f)]
        maps[layer.i] = layer(inputs if isinstance(layer.f, list) else inputs[0])
    return maps


def _as_list(sources: int | list[int]) -> list[int]:
    return sources if isinstance(sources, list) else [sources]


def freeze(module: Any, hardware: Hardware) -> None:
    """Make a detector or a branch fast and untrainable."""
    module.eval()
    for block in list(module.modules()):
        if isinstance(block, Conv) and hasattr(block, "bn"):
            block.conv = Fused(block.conv, block.bn, block.act)
            block.forward = block.conv.forward
            del block.bn
    # The last layer of each tower stays in fp32: bf16 would round scores into ties and boxes to half a pixel.
    outputs = [layers[2] for tower in module.head.towers.values() for layers in tower]
    cast_for_inference(module, hardware.dtype, except_for=outputs)
    channels_last(module.requires_grad_(False), hardware.device)
