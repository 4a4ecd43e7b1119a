"""Experts answer for one domain. Each kind is imported only when used."""

import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cl_ray.store import Network, Objects, Version

if TYPE_CHECKING:
    from cl_ray.experts.base import Expert
    from cl_ray.hardware import Precision

LOADERS = {
    "smp": "cl_ray.experts.segmentation.expert:SegmentationExpert",
    "yolo": "cl_ray.experts.yolo.expert:YoloExpert",
    "branch": "cl_ray.experts.yolo.expert:YoloExpert",
    "faster_rcnn": "cl_ray.experts.faster_rcnn:FasterRcnnExpert",
}
TRAINERS = {
    "smp": "cl_ray.experts.segmentation.training:train",
    "branch": "cl_ray.experts.yolo.training:train",
    "faster_rcnn": "cl_ray.experts.faster_rcnn:train",
}


def load_expert(
    network: Network, objects: Objects, specialists: Sequence[Network] = (), precision: "Precision" = "auto"
) -> "Expert":
    expert = pkgutil.resolve_name(LOADERS[network.kind])(network, objects, precision)
    if not specialists:
        return expert
    from cl_ray.experts.arc.expert import WithSpecialists

    return WithSpecialists(expert, network, specialists, objects, precision)


def specialists_for(network: Network, classes: Sequence[Version]) -> list[Network]:
    """For each class, the specialist grown on this expert's base, or else the first, which brings its own."""
    return [next((n for n in version.networks if n.base == network.root), version.networks[0]) for version in classes]
