"""A detector that was retrained whole. It is stored as a branch that owns every layer, and needs no base to run."""

import torch
from torch import Tensor

from cl_ray.core.hardware import Hardware
from cl_ray.models.yolo.expert import YoloExpert
from cl_ray.models.yolo.network import Raw
from cl_ray.store import Network, Objects


class WholeDetector(YoloExpert):
    """Old and new classes each get a box from a cell, as they do from a base and its specialist.

    Otherwise a baseline that still knows "truck" would lose every ambulance to it, and be marked down for remembering.
    """

    def __init__(self, network: Network, objects: Objects, hardware: Hardware) -> None:
        super().__init__(network, objects, hardware)
        rows, known = [network.classes.index(name) for name in self.classes], len(network.root.classes)
        self._groups = [group for group in (rows[:known], rows[known:]) if group]
        self.is_adapted, self._adapted = len(rows) > known, torch.arange(known, len(rows))

    @torch.inference_mode()
    def raw(self, images: Tensor) -> list[Raw]:
        raw = self.branches[0](self.detector.maps(images.to(self.hardware.device), 0))
        return [raw._replace(scores=raw.scores[:, group]) for group in self._groups]
