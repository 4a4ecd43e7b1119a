"""The spec of experts that are a Faster R-CNN."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cl_ray.config import Domain
from cl_ray.core.hardware import Hardware
from cl_ray.engine.jobs import Session
from cl_ray.models.base import Budget, Expert, ExpertKind, Json, Outline, Trained, TrainSpec
from cl_ray.models.yolo.bases import choose_base
from cl_ray.models.yolo.specialists.kind import Specialists
from cl_ray.store import Network, Objects

if TYPE_CHECKING:
    from cl_ray.graphs.tracing import GraphFolder

BUDGET = Budget(2e-4, epochs=20, image_size=640)


class FasterRcnnKind(ExpertKind):
    name, task, recipe = "faster_rcnn", "detection", 1
    architectures = ("faster_rcnn",)
    new_classes = Specialists()

    def read_weights(
        self, domain: Domain, classes: tuple[str, ...] | None, stored: Sequence[Network], objects: Objects
    ) -> Network:
        """The only detectors that can be adopted are YOLOs, whatever the store's own experts are."""
        return choose_base(domain.adopt, domain.train, stored, objects, exact=True)

    def validate(self, spec: TrainSpec) -> Outline:
        from cl_ray.models.faster_rcnn.network import describe

        return Outline(self.name, describe(spec.expert))

    def budget(self, spec: TrainSpec) -> Budget:
        return BUDGET

    def can_start_from(self, own: Outline, parent: Outline, *, named: bool) -> bool:
        return own.architecture == parent.architecture

    def train(self, session: Session, spec: TrainSpec, start: Network | None) -> Trained:
        from cl_ray.models.faster_rcnn.network import train

        return train(session, spec, start)

    def load(self, network: Network, objects: Objects, hardware: Hardware) -> Expert:
        from cl_ray.models.faster_rcnn.network import FasterRcnnExpert

        return FasterRcnnExpert(network, objects, hardware)

    def compiles_by_default(self, network: Network) -> bool:
        return False  # It stays in fp32, where compiling gains little.

    def export(self, expert: Any, graphs: "GraphFolder", name: str) -> Json:
        from cl_ray.models.faster_rcnn.network import export

        return export(expert, graphs, name)
