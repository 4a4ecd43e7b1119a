"""The job that learns a new class on one base."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cl_ray.engine.jobs import Result, Session, Work
from cl_ray.models.base import Expert
from cl_ray.models.yolo.specialists.spec import DEEP_BUDGET, HEAD_BUDGET, SpecialistSpec
from cl_ray.store import Network

RECIPE = 3
"""Raise it with any change to training, so that no job reuses a result or a checkpoint from before."""


@dataclass(frozen=True)
class TrainSpecialist(Work):
    """Alone on its base, as a sweep or a comparison has it."""

    spec: SpecialistSpec
    previous: Network | None = None
    """The live specialist that this one would replace. It is scored on the same frames."""

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        from cl_ray.models.yolo.specialists.learning import learn_class
        from cl_ray.models.yolo.specialists.report import report

        if not (learned := learn_class(session, self.spec, self.ordinary_crops(needs))):
            return {}
        metrics = report(
            self.spec, learned, self.previous, lambda added: self.serve(session, needs, added), self.other_labels()
        )
        network = learned.network.model_dump(mode="json")
        return {"network": network, "metrics": metrics, "facts": learned.facts, "attachments": learned.attachments}

    def serve(self, session: Session, needs: Mapping[str, Result], specialist: Network | None) -> Expert:
        """The system in which the class is scored."""
        from cl_ray.models.yolo.expert import YoloExpert
        from cl_ray.models.yolo.specialists.expert import on_its_base

        objects, hardware = session.store.objects, session.hardware
        return (
            on_its_base(specialist, objects, hardware) if specialist else YoloExpert(self.spec.base, objects, hardware)
        )

    def ordinary_crops(self, needs: Mapping[str, Result]) -> list[str]:
        """The files in which that system's conditions keep their objects."""
        return []

    def other_labels(self) -> list[str]:
        """Those of that system's other new classes."""
        return []

    def recipe(self) -> Any:
        spec = self.spec
        settings = spec.method, spec.specialist, spec.settings, HEAD_BUDGET, DEEP_BUDGET
        return "specialist", RECIPE, settings, spec.train.classes, spec.base, spec.extended, self.previous

    @property
    def steps(self) -> int:
        return self.spec.steps if self.spec.method == "trained" else 0

    def inputs(self) -> Sequence[str | bytes | None]:
        return *(example.image for example in self.spec.train.examples[:1]), self.spec.negatives
