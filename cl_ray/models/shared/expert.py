"""Masks from the backbone, a domain's head and the heads of any added classes. The same modules are exported."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from cl_ray.core.hardware import Hardware
from cl_ray.core.names import index_of
from cl_ray.core.resizing import fit_size, fit_stride, resize
from cl_ray.core.tensors import channels_last, to_batch
from cl_ray.graphs.tracing import GraphFolder, as_batch, free_sizes
from cl_ray.models.base import Json
from cl_ray.models.shared.backbone import Backbone
from cl_ray.models.shared.decoder import SegmentationHead
from cl_ray.store import Network, Objects

LARGEST_MASK = 2048
"""Beyond this long side the mask is enlarged, not the logits, which take 4 bytes per class and pixel."""


class Heads(nn.Module):
    """All that a domain runs after the backbone, always in fp32."""

    labels: Tensor

    def __init__(self, own: SegmentationHead) -> None:
        super().__init__()
        self.own, self.added = own, nn.ModuleList()
        self.register_buffer("labels", torch.zeros(0, dtype=torch.int64))

    def add(self, head: SegmentationHead, label: int) -> None:
        self.added.append(head)
        self.labels = torch.cat([self.labels, self.labels.new_tensor([label])])

    def forward(self, image: Tensor, features: Tensor) -> list[Tensor]:
        """An image (1, 3, H, W) and its features (1, rows, columns, width), to the domain's own logits and, if it has
        added classes, how far each of those is ahead of "anything else"."""
        own, *added = (head(image, features) for head in (self.own, *self.added))
        return [own, torch.cat([each[:, 1:] - each[:, :1] for each in added], 1)] if added else [own]

    def mask(self, image: Tensor, features: Tensor, size: tuple[int, int]) -> Tensor:
        """uint8, of (width, height)."""

        def enlarged(logits: Tensor) -> Tensor:
            logits = logits.contiguous(memory_format=torch.channels_last)
            return nn.functional.interpolate(logits, size[::-1], mode="bilinear")

        own, *margins = self(image, features)
        mask = enlarged(own).max(1).indices
        if margins:
            # An added class is painted wherever it beats "anything else", so every other pixel stays as it was.
            margin, best = enlarged(*margins).max(1)
            mask = torch.where(margin > 0, self.labels[best], mask)
        return mask[0].to(torch.uint8)


class SharedExpert:
    def __init__(self, network: Network, objects: Objects, hardware: Hardware, backbone: Backbone) -> None:
        self.backbone, self.device = backbone, hardware.device
        self.classes, self.long_side = network.classes, network.preprocessing["long_side"]
        self.heads = Heads(SegmentationHead.load(network, objects)).eval()
        channels_last(self.heads, self.device)

    def add_class(self, network: Network, objects: Objects) -> None:
        (name,) = network.classes
        if (label := index_of(name, self.classes)) is None:
            label, self.classes = len(self.classes), (*self.classes, name)
        self.heads.add(SegmentationHead.load(network, objects), label)
        channels_last(self.heads, self.device)

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[np.ndarray]:
        return predict_together([self] * len(frames), frames)


@torch.inference_mode()
def predict_together(experts: Sequence[SharedExpert], frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each frame by its own expert, after one call to the backbone that they all share."""
    sizes = [(frame.shape[1], frame.shape[0]) for frame in frames]
    images = [
        resize(frame, fit_stride(size, expert.long_side, expert.backbone.patch))
        for expert, frame, size in zip(experts, frames, sizes, strict=True)
    ]
    features = experts[0].backbone.features(images) if experts else []
    masks = []
    for expert, image, own, size in zip(experts, images, features, sizes, strict=True):
        mask_size = fit_size(size, min(max(size), LARGEST_MASK))
        mask = expert.heads.mask(to_batch([image]).to(expert.device), own[None], mask_size)
        masks.append(cv2.resize(mask.cpu().numpy(), size, interpolation=cv2.INTER_NEAREST_EXACT))
    return masks


class HeadsGraph(nn.Module):
    def __init__(self, heads: Heads) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, image: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        return tuple(maps[0] for maps in self.heads(as_batch(image), features[None]))


def export(expert: SharedExpert, graphs: GraphFolder, name: str) -> Json:
    patch, width = expert.backbone.patch, expert.backbone.base.architecture["width"]
    inputs = {"features": lambda size: (size[1] // patch, size[0] // patch, width)}
    added = expert.heads.labels.tolist()
    outputs = dict.fromkeys(["logits", "margins"] if added else ["logits"], (None, "rows", "columns"))
    file, graph = f"experts/{name}.onnx", HeadsGraph(expert.heads)
    graphs.write(file, graph, free_sizes(patch), outputs, inputs=inputs)
    sizes = {"long_side": expert.long_side, "stride": patch, "largest_mask": LARGEST_MASK}
    return {"segmenter": {"backbone": expert.backbone.write_graph(graphs), "file": file, "added": added, **sizes}}
