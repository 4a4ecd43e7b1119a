"""The job that learns a specialist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cl_ray.engine.jobs import Result, Session, Work
from cl_ray.models.yolo.specialists.spec import DEEP_BUDGET, HEAD_BUDGET, SpecialistSpec
from cl_ray.store import Network

RECIPE = 1
"""Raise it with any change to training, so that no job reuses a result or a checkpoint from before."""


@dataclass(frozen=True)
class TrainSpecialist(Work):
    spec: SpecialistSpec
    previous: Network | None = None
    """The live specialist that this one would replace. It is scored on the same frames."""

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        from cl_ray.models.yolo.specialists.training import learn_specialist

        return learn_specialist(session, self.spec, self.previous)

    def recipe(self) -> Any:
        spec = self.spec
        settings = spec.specialist, spec.settings, HEAD_BUDGET, DEEP_BUDGET
        return "specialist", RECIPE, settings, spec.train.classes, spec.base, self.previous

    @property
    def steps(self) -> int:
        return self.spec.steps

    def inputs(self) -> Sequence[str | bytes | None]:
        return self.spec.train.examples[0].image, self.spec.negatives
