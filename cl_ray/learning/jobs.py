"""The work of learning a domain: its expert, and its part of the router."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cl_ray.config import RouterSettings
from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Result, Session, Work
from cl_ray.metrics import headline
from cl_ray.models.base import STATISTICS, ExpertKind, PoolingKind, Trained, TrainSpec
from cl_ray.models.kinds import load_expert
from cl_ray.models.scoring import score_expert
from cl_ray.store import Network, RouterRecord

START, SUMMARY, POOL = "start", "summary", "pool "
"""An expert's needs: its parent's job, its own statistics' job, and the start of each other domain's name."""


@dataclass(frozen=True)
class Reference:
    """What a store answered with before, to be scored beside a new expert."""

    name: str
    network: Network
    is_replaced: bool
    """It is the domain's own live version, and not just the nearest domain's."""
    frames: Split
    """Those of the validation frames that it did not train on."""


@dataclass(frozen=True)
class TrainExpert(Work):
    kind: ExpertKind
    spec: TrainSpec
    """With its defaults filled in."""
    start: Network | None = None
    """A parent that is already in the store."""
    reference: Reference | None = None

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        start = Network.model_validate(needs[START]["network"]) if START in needs else self.start
        others = {role.removeprefix(POOL): result for role, result in needs.items() if role.startswith(POOL)}
        pooled = {**self.spec.pooled, **{name: result["attachments"][STATISTICS] for name, result in others.items()}}
        spec = replace(self.spec, pooled=dict(sorted(pooled.items())), summary=needs.get(SUMMARY))
        trained = replace(self, spec=spec).train(session, start)
        if session.rank:
            return {}
        scored = ScoreExpert(trained.network, spec.validation, self.reference).run(session, {})
        return {**trained._asdict(), **scored, "metrics": scored["metrics"] | trained.metrics}

    def train(self, session: Session, start: Network | None) -> Trained:
        return self.kind.train(session, self.spec, start)

    def recipe(self) -> Any:
        spec, reference = self.spec, self.reference.network if self.reference else None
        settings = spec.expert.model_dump(exclude={"weights"}), spec.settings, self.kind.validate(spec)
        learned_before = self.start, dict(spec.pooled), spec.extends
        return self.kind.name, self.kind.recipe, settings, spec.train.classes, learned_before, reference

    @property
    def steps(self) -> int:
        return self.spec.settings.steps or 0

    def inputs(self) -> Sequence[str | bytes]:
        return (self.spec.train.examples[0].image,)


@dataclass(frozen=True)
class Summarise(Work):
    """A domain's statistics, ahead of its expert, so that domains that are learned together can pool each other."""

    kind: PoolingKind
    spec: TrainSpec

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        return self.kind.summarise(session, self.spec)

    def recipe(self) -> Any:
        return "summary", self.kind.name, self.kind.recipe, self.spec.base, self.spec.working_size

    def inputs(self) -> Sequence[str | bytes]:
        return (self.spec.train.examples[0].image,)


@dataclass(frozen=True)
class ScoreExpert(Work):
    network: Network
    validation: Split
    reference: Reference | None = None
    heavy = False

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        def score(network: Network, split: Split) -> dict[str, Any]:
            expert = load_expert(network, session.store.objects, session.hardware, for_scoring=True)
            return score_expert(expert, split)

        metrics = score(self.network, self.validation) if self.validation else {}
        if (reference := self.reference) and reference.frames:
            has_all_frames = len(reference.frames) == len(self.validation)
            before = headline(score(reference.network, reference.frames))
            after = headline(metrics if has_all_frames else score(self.network, reference.frames))
            metrics["change"] = {
                "from": reference.name,
                "frames": len(reference.frames),
                "before": before,
                "after": after,
            }
            if reference.is_replaced:
                metrics["replaced"] = before
        return {"network": self.network.model_dump(mode="json"), "metrics": metrics}

    def recipe(self) -> Any:
        return "score", self.network, self.reference.network if self.reference else None


@dataclass(frozen=True)
class FitRouter(Work):
    """One domain's part."""

    record: RouterRecord
    images: Sequence[Any]
    settings: RouterSettings
    extends: str | None = None
    """The digest of a part whose frames these add to."""
    heavy = False

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        earlier = session.store.objects.get_tensors(self.extends) if self.extends else None
        part, facts = self._router.fit(self.record, self.images, self.settings, session, earlier)
        return {"part": session.store.objects.put_tensors(part), "facts": facts}

    def recipe(self) -> Any:
        return "router", self._router.recipe, self.record, self.steps, self.extends

    @property
    def steps(self) -> int:
        return self.settings.steps if self._router.trains else 0

    def inputs(self) -> Sequence[str | bytes]:
        return self.images[:1]

    @property
    def _router(self) -> Any:
        from cl_ray.models.routers import router_class

        return router_class(self.record.kind)
