"""The spec of experts that are a frozen YOLO, alone or with a branch for one condition."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cl_ray.config import Domain
from cl_ray.core.hardware import Hardware
from cl_ray.engine.jobs import Session
from cl_ray.models.base import Budget, Expert, ExpertKind, Json, Outline, Trained, TrainSpec
from cl_ray.models.yolo.architecture import first_layer
from cl_ray.models.yolo.bases import choose_base
from cl_ray.models.yolo.specialists.kind import Specialists
from cl_ray.store import Network, Objects

if TYPE_CHECKING:
    from cl_ray.graphs.tracing import GraphFolder

EPOCHS = 20
LEARNING_RATE = 2e-4
"""A condition's classes are mostly known to the base already, and a higher rate would unlearn them."""


class YoloKind(ExpertKind):
    name, task, recipe = "yolo", "detection", 3
    architectures = ("yolo",)
    new_classes = Specialists()
    extendable = True

    def given_weights(self, domain: Domain) -> str | None:
        return domain.adopt or domain.expert.weights

    def read_weights(
        self, domain: Domain, classes: tuple[str, ...] | None, stored: Sequence[Network], objects: Objects
    ) -> Network:
        return choose_base(self.given_weights(domain), domain.train, stored, objects, exact=bool(domain.adopt))

    def choose_base(self, domain: Domain, stored: Sequence[Network], objects: Objects) -> Network:
        return choose_base(None, domain.train, stored, objects)

    def base_of(self, network: Network) -> Network:
        return network.root

    def validate(self, spec: TrainSpec) -> Outline:
        assert spec.base
        first_layer(spec.base, spec.expert.depth)
        return Outline(self.name, {"depth": spec.expert.depth}, spec.base)

    def budget(self, spec: TrainSpec) -> Budget:
        return Budget(LEARNING_RATE, epochs=EPOCHS)

    def can_start_from(self, own: Outline, parent: Outline, *, named: bool) -> bool:
        return named or parent.base == own.base

    def train(self, session: Session, spec: TrainSpec, start: Network | None) -> Trained:
        from cl_ray.models.yolo.condition import learn_condition

        return learn_condition(session, spec, start)

    def load(self, network: Network, objects: Objects, hardware: Hardware) -> Expert:
        from cl_ray.models.yolo.expert import YoloExpert

        return YoloExpert(network, objects, hardware)

    def export(self, expert: Any, graphs: "GraphFolder", name: str) -> Json:
        from cl_ray.models.yolo.export import write_detector

        return {"detectors": [write_detector(expert, [], graphs, f"experts/{name}.onnx")]}
