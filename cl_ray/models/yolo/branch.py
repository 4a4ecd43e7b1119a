"""A trainable branch off a frozen detector: a private copy of its layers from some depth on, and a head."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from cl_ray.config import BridgeSettings
from cl_ray.models.base import inherit_rows
from cl_ray.models.yolo.architecture import first_layer
from cl_ray.models.yolo.bridge import Bridge
from cl_ray.models.yolo.network import Detector, Maps, Raw, run_layers
from cl_ray.store import Network, Objects


class Branch(nn.Module):
    """It starts as the base is: classes that the base knows by name are found from the first step."""

    def __init__(
        self,
        base: Network,
        detector: Detector,
        classes: Sequence[str],
        depth: str | int,
        bridge: BridgeSettings | None,
        starts_from: Mapping[str, str] = {},
    ) -> None:
        """`detector` is the base before freezing. `starts_from` gives a new class the weights of one of the base's."""
        super().__init__()
        self.base, self.classes, self.depth = base, tuple(classes), depth
        self.first_layer = first_layer(base, depth)
        self.layers = copy.deepcopy(nn.ModuleList(list(detector.layers)[self.first_layer :]))
        self.head = copy.deepcopy(detector.head)
        for tower, stride in zip(self.head.towers["class"], self.head.strides, strict=True):
            tower[2] = _classifier(tower[2], base.classes, [starts_from.get(name, name) for name in classes], stride)
        self.bridge = bridge if bridge and bridge.enabled else None
        self.bridges = nn.ModuleList(
            Bridge(context[2].in_channels, box[0].conv.in_channels, self.bridge)
            for context, box in zip(self.head.towers[self.context or "class"], self.head.towers["box"], strict=True)
            if self.bridge
        )
        self.requires_grad_(True)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                # At Ultralytics' 0.03, a short run ends before the statistics have caught up with the weights.
                layer.momentum = 0.1

    @property
    def context(self) -> str | None:
        """The frozen tower that feeds the bridge."""
        return self.bridge.context if self.bridge else None

    def forward(self, maps: Maps, context: Sequence[Tensor] = ()) -> Raw:
        """`maps` are the base's; only those before `first_layer` are used."""
        maps = run_layers(self.layers, maps)
        inputs = [maps[index] for index in self.head.sources]
        if self.bridge:
            inputs = [bridge(x, c) for bridge, x, c in zip(self.bridges, inputs, context, strict=True)]
        return self.head(inputs)

    def save(self, objects: Objects) -> Network:
        architecture = {"depth": self.depth, "bridge": self.bridge.model_dump() if self.bridge else None}
        weights = objects.put_tensors(self.state_dict())
        return Network(
            kind="branch",
            architecture=architecture,
            classes=self.classes,
            preprocessing={},
            weights=weights,
            base=self.base,
        )

    @classmethod
    def load(cls, network: Network, objects: Objects) -> "Branch":
        bridge = network.architecture["bridge"] and BridgeSettings(**network.architecture["bridge"])
        branch = cls(
            network.root, Detector(network.root.architecture), network.classes, network.architecture["depth"], bridge
        )
        branch.load_state_dict(objects.get_tensors(network.weights))
        return branch.eval()

    def inherit(self, parent: "Branch") -> None:
        """Take over what another branch of the same base has learned, in the layers that both own."""
        for own, theirs in zip(reversed(self.layers), reversed(parent.layers), strict=False):
            own.load_state_dict(theirs.state_dict())
        state, own_state = parent.head.state_dict(), self.head.state_dict()
        for key in (
            f"towers.class.{scale}.2.{part}" for scale in range(len(self.head.strides)) for part in ("weight", "bias")
        ):
            state[key] = inherit_rows(own_state[key], self.classes, state[key], parent.classes)
        self.head.load_state_dict(state)


def _classifier(known: Any, known_classes: Sequence[str], classes: Sequence[str], stride: int) -> nn.Conv2d:
    layer: Any = nn.Conv2d(known.in_channels, len(classes), 1)
    # A new class starts rare: about five objects in a 640-pixel image.
    nn.init.constant_(layer.bias, math.log(5 / len(classes) / (640 / stride) ** 2))
    nn.init.zeros_(layer.weight)
    layer.weight.data = inherit_rows(layer.weight, classes, known.weight.data, known_classes)
    layer.bias.data = inherit_rows(layer.bias, classes, known.bias.data, known_classes)
    return layer
