"""Resolving `init`, the expert that a new one starts from, and making the job that trains it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cl_ray.core.errors import ConfigError, choices
from cl_ray.core.hardware import CPU
from cl_ray.data.examples import Split
from cl_ray.data.splitting import spread
from cl_ray.engine.jobs import Job
from cl_ray.learning.jobs import POOL, START, SUMMARY, Reference, Summarise, TrainExpert
from cl_ray.models.base import STATISTICS, ExpertKind, Outline, PoolingKind, TrainSpec
from cl_ray.models.kinds import kind_of
from cl_ray.store import Network, Objects, RouterRecord, Version

PROBE_FRAMES = 16


@dataclass(frozen=True)
class Parent:
    """An expert that another can start from: a finished `network`, or the `job` that will make one."""

    id: str
    """`name@version`."""
    outline: Outline
    base: Network | None
    """A child grows from its parent's base."""
    network: Network | None = None
    job: Job | None = None
    router_part: str | None = None
    statistics: str | Job | None = None
    """What other domains pool: a digest, or the job whose result will name it."""

    @classmethod
    def finished(cls, id: str, network: Network) -> Self:
        return cls(id, Outline.of(network), kind_of(network).base_of(network), network)

    @classmethod
    def stored(cls, version: Version) -> Self:
        parent = cls.finished(f"{version.name}@{version.id}", version.networks[0])
        return replace(parent, router_part=version.router_part, statistics=version.attachments.get(STATISTICS))


@dataclass(frozen=True)
class ExpertPlan:
    """One domain's expert, up to the choice of its parent."""

    name: str
    kind: ExpertKind
    spec: TrainSpec

    def named_parent(self, init: str, others: Mapping[str, Parent]) -> Parent:
        if init not in others:
            options = ["pretrained", "nearest", *others]
            raise ConfigError(f"{self.name}: init names {init!r}, which is no domain. {choices(init, options)}")
        if not self._fits(others[init], named=True):
            raise ConfigError(f"{self.name} cannot start from {init}: their architectures differ. Set init=pretrained.")
        return others[init]

    def candidates(self, earlier: Mapping[str, Parent]) -> dict[str, Parent]:
        """A domain's own earlier version is none: it may have trained on frames that now validate."""
        return {name: each for name, each in earlier.items() if name != self.name and self._fits(each, named=False)}

    def nearest_parent(self, earlier: Mapping[str, Parent], record: RouterRecord, objects: Objects) -> Parent | None:
        """The candidate that the router puts nearest to this domain's frames."""
        candidates = self.candidates(earlier)
        return candidates[nearest_domain(self.spec.train, candidates, record, objects)] if candidates else None

    def job(
        self,
        title: str,
        inputs: Any,
        parent: Parent | None,
        pooled: Mapping[str, str | Job] = {},
        summary: Job | None = None,
        reference: Reference | None = None,
    ) -> Job:
        """`inputs` identifies the data. `summary` is this domain's `summary_job`, if others need that run first."""
        stored = {name: each for name, each in pooled.items() if isinstance(each, str)}
        spec = self.kind.resolve(replace(self._spec_under(parent), pooled=stored))
        needs = {POOL + name: each for name, each in pooled.items() if isinstance(each, Job)}
        needs |= {role: job for role, job in ((START, parent.job if parent else None), (SUMMARY, summary)) if job}
        return Job.of(title, TrainExpert(self.kind, spec, parent.network if parent else None, reference), inputs, needs)

    def summary_job(self, inputs: Any) -> Job | None:
        if not isinstance(self.kind, PoolingKind):
            return None
        return Job.of(f"{self.name} statistics", Summarise(self.kind, self.spec), inputs)

    def poolable(self, others: Mapping[str, Parent]) -> dict[str, str | Job]:
        """The statistics of the other domains on this one's base."""
        return {name: each.statistics for name, each in self.candidates(others).items() if each.statistics}

    def outlined(self, id: str) -> Parent:
        return Parent(id, self.kind.validate(self.spec), self.spec.base)

    def as_parent(self, id: str, job: Job, parent: Parent | None) -> Parent:
        spec = self._spec_under(parent)
        statistics = job if isinstance(self.kind, PoolingKind) else None
        return Parent(id, self.kind.validate(spec), spec.base, job=job, statistics=statistics)

    def _spec_under(self, parent: Parent | None) -> TrainSpec:
        return replace(self.spec, base=parent.base or self.spec.base, parent=parent.outline) if parent else self.spec

    def _fits(self, parent: Parent, *, named: bool) -> bool:
        own = self.kind.validate(self.spec)
        return parent.outline.kind == own.kind and self.kind.can_start_from(own, parent.outline, named=named)


def nearest_domain(frames: Split, domains: Mapping[str, Parent], record: RouterRecord, objects: Objects) -> str:
    parts = {name: each.router_part for name, each in domains.items() if each.router_part}
    if len(parts) < 2:
        return next(iter(parts or domains))
    from cl_ray.models.routers import load_router

    router = load_router(record, objects, parts, CPU)
    assert router
    probes = map(frames.image, spread(len(frames), PROBE_FRAMES))
    return router.domains[np.mean([router.distances(frame) for frame in probes], axis=0).argmin()]
