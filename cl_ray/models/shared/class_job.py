"""The job that learns an added class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cl_ray.engine.jobs import Result, Session, Work
from cl_ray.models.base import Budget, TrainSpec
from cl_ray.models.shared.defaults import CROP_PATCHES
from cl_ray.store import Network

RECIPE = 1
"""Raise it with any change to training, so that no job reuses a result or a checkpoint from before."""


def class_budget(frames: int, base: Network) -> Budget:
    return Budget(6e-3, steps=180 + frames, image_size=CROP_PATCHES * base.architecture["patch"])


@dataclass(frozen=True)
class TrainMaskClass(Work):
    spec: TrainSpec
    """With its defaults filled in. Its two classes are anything else, and the new class."""
    previous: Network | None = None
    """The live version. It is scored on the same frames, and an extension starts from it."""

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        from cl_ray.models.shared.added_class import score_class, train_class

        trained = train_class(session, self.spec, self.previous if self.spec.extends else None)
        if session.rank:
            return {}
        metrics = score_class(session, trained.network, self.spec.validation)
        if self.previous and metrics:
            metrics["replaced"] = before = score_class(session, self.previous, self.spec.validation)["miou"]
            (name,) = self.previous.classes
            metrics["change"] = {"from": name, "frames": metrics["frames"], "before": before, "after": metrics["miou"]}
        network = trained.network.model_dump(mode="json")
        return {"network": network, "metrics": metrics, "facts": trained.facts, "attachments": trained.attachments}

    def recipe(self) -> Any:
        spec = self.spec
        return "mask class", RECIPE, spec.settings, spec.working_size, spec.base, spec.extends, self.previous

    @property
    def steps(self) -> int:
        return self.spec.settings.steps or 0

    def inputs(self) -> Sequence[str | bytes]:
        return (self.spec.train.examples[0].image,)
