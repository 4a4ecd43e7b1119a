"""The work of learning a domain: its expert, and its part of the router."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cl_ray.config import RouterSettings
from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Result, Session, Work
from cl_ray.metrics import headline
from cl_ray.models.base import ExpertKind, Trained, TrainSpec
from cl_ray.models.kinds import load_expert
from cl_ray.models.scoring import score_expert
from cl_ray.store import Network, RouterRecord

START = "start"
"""The need of a job whose parent is trained by another job."""


@dataclass(frozen=True)
class TrainExpert(Work):
    kind: ExpertKind
    spec: TrainSpec
    """With its defaults filled in."""
    start: Network | None = None
    """A parent that is already in the store."""
    previous: Network | None = None
    """The live expert that this one would replace. It is scored on the same frames."""

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        start = Network.model_validate(needs[START]["network"]) if START in needs else self.start
        trained = self.train(session, start)
        if session.rank:
            return {}
        scored = ScoreExpert(trained.network, self.spec.validation, self.previous).run(session, {})
        metrics = scored["metrics"] | trained.metrics
        return {**scored, "metrics": metrics, "facts": trained.facts, "attachments": trained.attachments}

    def train(self, session: Session, start: Network | None) -> Trained:
        return self.kind.train(session, self.spec, start)

    def recipe(self) -> Any:
        spec = self.spec
        settings = spec.expert.model_dump(exclude={"weights"}), spec.settings, self.kind.validate(spec)
        return self.kind.name, self.kind.recipe, settings, spec.train.classes, self.start, self.previous

    @property
    def steps(self) -> int:
        return self.spec.settings.steps or 0

    def inputs(self) -> Sequence[str | bytes]:
        return (self.spec.train.examples[0].image,)


@dataclass(frozen=True)
class ScoreExpert(Work):
    network: Network
    validation: Split
    previous: Network | None = None
    heavy = False

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        def score(network: Network) -> dict[str, Any]:
            return score_expert(load_expert(network, session.store.objects, session.hardware), self.validation)

        metrics = score(self.network) if self.validation else {}
        if self.previous and self.validation:
            metrics["replaced"] = headline(score(self.previous))
        return {"network": self.network.model_dump(mode="json"), "metrics": metrics}

    def recipe(self) -> Any:
        return "score", self.network, self.previous


@dataclass(frozen=True)
class FitRouter(Work):
    """One domain's part."""

    record: RouterRecord
    images: Sequence[Any]
    settings: RouterSettings
    heavy = False

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        part, facts = self._router.fit(self.record, self.images, self.settings, session)
        return {"part": session.store.objects.put_tensors(part), "facts": facts}

    def recipe(self) -> Any:
        return "router", self._router.recipe, self.record, self.steps

    @property
    def steps(self) -> int:
        return self.settings.steps if self._router.trains else 0

    def inputs(self) -> Sequence[str | bytes]:
        return self.images[:1]

    @property
    def _router(self) -> Any:
        from cl_ray.models.routers import ROUTERS

        return ROUTERS[self.record.kind]
