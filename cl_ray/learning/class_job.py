"""Learning a class for a store: with its conditions' ordinary objects, and scored as the store will serve it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cl_ray.core.results import Answer
from cl_ray.engine.jobs import Job, Result, Session, job_key
from cl_ray.inference.routing import Routing
from cl_ray.learning.steps import Plan
from cl_ray.models.base import STATISTICS, Expert, in_groups
from cl_ray.models.kinds import added_to, load_expert
from cl_ray.models.yolo.specialists.job import TrainSpecialist
from cl_ray.models.yolo.specialists.spec import SpecialistSpec
from cl_ray.store import Network, RouterRecord, Version


class ServedDomain(NamedTuple):
    """What is None comes from a job of the same command, if from anywhere."""

    version: str
    network: Network | None = None
    router_part: str | None = None
    ordinary_crops: str | None = None


@dataclass
class RoutedExperts:
    routing: Routing
    experts: Mapping[str, Expert]
    classes: tuple[str, ...] = ()

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[Answer]:
        def run(pairs: list[tuple[str, np.ndarray]]) -> Sequence[Answer]:
            return self.experts[pairs[0][0]].predict([frame for _, frame in pairs], confidence)

        return in_groups([(self.routing.route(frame).domain, frame) for frame in frames], lambda pair: pair[0], run)


@dataclass(frozen=True, kw_only=True)
class LearnClass(TrainSpecialist):
    router: RouterRecord
    domains: Mapping[str, ServedDomain]
    other_classes: Sequence[Version]

    def serve(self, session: Session, needs: Mapping[str, Result], specialist: Network | None) -> Expert:
        objects, hardware, domains = session.store.objects, session.hardware, self._domains(needs)
        experts = {}
        for name, domain in domains.items():
            assert domain.network
            added = [*added_to(domain.network, self.other_classes), *filter(None, [specialist])]
            experts[name] = load_expert(domain.network, objects, hardware, added)
        parts = {name: domain.router_part for name, domain in domains.items()}
        return RoutedExperts(Routing(self.router, objects, parts, hardware), experts)

    def ordinary_crops(self, needs: Mapping[str, Result]) -> list[str]:
        return [domain.ordinary_crops for domain in self._domains(needs).values() if domain.ordinary_crops]

    def other_labels(self) -> list[str]:
        return [label for version in self.other_classes for label in version.networks[0].classes]

    def recipe(self) -> Any:
        domains = {name: domain.version for name, domain in self.domains.items()}
        return super().recipe(), domains, [version.id for version in self.other_classes]

    def _domains(self, needs: Mapping[str, Result]) -> dict[str, ServedDomain]:
        domains = {}
        for name, domain in self.domains.items():
            expert, router = needs.get(f"{name} expert", {}), needs.get(f"{name} router", {})
            domains[name] = ServedDomain(
                domain.version,
                domain.network or Network.model_validate(expert["network"]),
                router.get("part", domain.router_part),
                expert.get("attachments", {}).get(STATISTICS, domain.ordinary_crops),
            )
        return domains


def class_job(plan: Plan, name: str, role: str, spec: SpecialistSpec, inputs: Any) -> Job:
    """It waits for the conditions that the same command learns."""
    domains = {
        other: ServedDomain(v.id, v.networks[0], v.router_part, v.attachments.get(STATISTICS))
        for other, v in plan.live("domain").items()
    }
    steps = [step for step in plan.steps.values() if step.kind == "domain" and not step.known]
    domains |= {step.name: ServedDomain(step.version_id, next(iter(step.networks), None)) for step in steps}
    classes = plan.live("class")
    earlier = classes.pop(name).networks if name in classes else ()
    previous = next((network for network in earlier if network.base == spec.base), None)
    work = LearnClass(spec, previous, router=plan.manifest.router, domains=domains, other_classes=[*classes.values()])
    needs = {f"{step.name} {own}": job for step in steps for own, job in step.jobs.items()}
    # The conditions count by their versions and not by their jobs, so that a rerun resumes once they are published.
    return Job(f"{name} {role}", job_key(inputs, work.recipe()), work, needs)
