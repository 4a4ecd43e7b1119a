"""The spec of experts that are a whole smp network."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from cl_ray.config import Domain
from cl_ray.core.hardware import Hardware
from cl_ray.engine.jobs import Session
from cl_ray.models.base import Budget, Expert, ExpertKind, Json, Outline, Trained, TrainSpec
from cl_ray.store import Network, Objects

if TYPE_CHECKING:
    from cl_ray.graphs.tracing import GraphFolder

STEPS, LEARNING_RATE = 500, 1e-3
CROP_SHARE, SMALLEST_CROP = 0.53, 96


class SmpKind(ExpertKind):
    name, task, recipe = "smp", "segmentation", 1

    def claims(self, domain: Domain, first: ExpertKind | None) -> bool:
        return True  # Only smp knows its architectures' names, and `validate` asks it.

    def read_weights(
        self, domain: Domain, classes: tuple[str, ...] | None, stored: Sequence[Network], objects: Objects
    ) -> Network | None:
        if classes is None or not domain.adopt:
            return None
        from cl_ray.models.smp.adoption import adopt

        return adopt(domain.adopt, domain.expert, domain.classes or classes, objects)

    def validate(self, spec: TrainSpec) -> Outline:
        from cl_ray.models.smp.network import describe

        return Outline(self.name, describe(spec.expert, len(spec.train.classes)))

    def budget(self, spec: TrainSpec) -> Budget:
        width, height = (round(max(SMALLEST_CROP, side * CROP_SHARE) / 32) * 32 for side in spec.working_size)
        return Budget(LEARNING_RATE, steps=STEPS, image_size=(width, height))

    def can_start_from(self, own: Outline, parent: Outline, *, named: bool) -> bool:
        must_match = ("arch", "encoder") if named else ("arch", "encoder", "options")
        return all(own.architecture[key] == parent.architecture[key] for key in must_match)

    def train(self, session: Session, spec: TrainSpec, start: Network | None) -> Trained:
        from cl_ray.models.smp.training import train

        return train(session, spec, start)

    def distil(self, session: Session, spec: TrainSpec, start: Network, weight: float) -> Trained:
        from cl_ray.models.smp.ilt import Ilt
        from cl_ray.models.smp.training import train

        return train(session, spec, start, partial(Ilt, weight=weight, known=len(start.classes)))

    def load(self, network: Network, objects: Objects, hardware: Hardware) -> Expert:
        from cl_ray.models.smp.expert import SmpExpert

        return SmpExpert(network, objects, hardware)

    def compiles_by_default(self, network: Network) -> bool:
        return bool(network.preprocessing["long_side"])  # An adopted model keeps its outputs to the last pixel.

    def export(self, expert: Any, graphs: "GraphFolder", name: str) -> Json:
        from cl_ray.models.smp.export import export

        return export(expert, graphs, name)
