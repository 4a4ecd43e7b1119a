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
        known = len(network.root.classes)
        groups = [names for names in (self.classes[:known], self.classes[known:]) if names]
        self.rows = [[network.classes.index(name) for name in names] for names in groups]
        parts = [self._rows(output, names, set(names)) for output, names in enumerate(groups)]
        self.answerers, self.rule = [Answerer(self.classes, parts)], ALL_LABELS

    def outputs(self, images: Tensor) -> list[Raw]:
        raw = self.branches[0](self.detector.maps(images, 0))
        return [raw._replace(scores=raw.scores[:, rows]) for rows in self.rows]
