"""Opening a domain's expert to predict with."""

from collections.abc import Sequence

from cl_ray.core.hardware import Hardware
from cl_ray.models.base import Expert
from cl_ray.models.kinds import added_to, load_expert
from cl_ray.store import Objects, Version


def open_expert(domain: Version, classes: Sequence[Version], objects: Objects, hardware: Hardware) -> Expert:
    """The domain's expert, with those of the store's new `classes` that join it."""
    network = domain.networks[0]
    return load_expert(network, objects, hardware, added_to(network, classes))
