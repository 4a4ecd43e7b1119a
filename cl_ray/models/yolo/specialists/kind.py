"""How specialists join a detector."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cl_ray.core.hardware import Hardware
from cl_ray.models.base import ClassKind, Expert, ExpertKind, Json
from cl_ray.store import Network, Objects, Version

if TYPE_CHECKING:
    from cl_ray.graphs.tracing import GraphFolder


class Specialists(ClassKind):
    def networks_for(self, network: Network, classes: Sequence[Version]) -> list[Network]:
        """For each class, the specialist grown on this expert's base, or else the first, which brings its own."""
        return [next((n for n in each.networks if n.base == network.root), each.networks[0]) for each in classes]

    def attach(
        self, expert: Any, network: Network, added: Sequence[Network], objects: Objects, hardware: Hardware
    ) -> Expert:
        from cl_ray.models.yolo.specialists.expert import WithSpecialists

        return WithSpecialists(expert, network, added, objects, hardware)

    def export(self, attached: Any, kind: ExpertKind, graphs: "GraphFolder", name: str) -> Json:
        from cl_ray.models.yolo.specialists.export import export

        return export(attached, kind, graphs, name)
