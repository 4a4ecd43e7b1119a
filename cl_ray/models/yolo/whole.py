"""A detector that was retrained whole. It is stored as a branch that owns every layer, and needs no base to run."""

from torch import Tensor

from cl_ray.core.hardware import Hardware
from cl_ray.models.yolo.arbitration import ALL_LABELS
from cl_ray.models.yolo.expert import Answerer, YoloExpert
from cl_ray.models.yolo.network import Raw
from cl_ray.store import Network, Objects


class WholeDetector(YoloExpert):
    """Old and new classes each get a box from a cell, and both labels stand.

    Otherwise a baseline that still knows "truck" would lose every ambulance to it, and be marked down for remembering.
    """

    def __init__(self, network: Network, objects: Objects, hardware: Hardware) -> None:
        super().__init__(network, objects, hardware)
        old = set(network.root.classes)
        groups = [self._rows(0, network.classes, names) for names in (old, set(network.classes) - old)]
        self.answerers, self.rule = [Answerer(self.classes, [rows for rows in groups if rows.labels])], ALL_LABELS

    def outputs(self, images: Tensor) -> list[Raw]:
        return [self.branches[0](self.detector.maps(images, 0))]
