"""Resolving `init`, the expert that a new one starts from, and making the job that trains it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cl_ray.core.errors import ConfigError, choices
from cl_ray.core.hardware import CPU
from cl_ray.data.splitting import spread
from cl_ray.engine.jobs import Job
from cl_ray.learning.jobs import START, TrainExpert
from cl_ray.models.base import ExpertKind, Outline, TrainSpec
from cl_ray.models.kinds import kind_of
from cl_ray.store import Network, Objects, RouterRecord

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

    @classmethod
    def finished(cls, id: str, network: Network, router_part: str | None = None) -> Self:
        return cls(id, Outline.of(network), kind_of(network).base_of(network), network, router_part=router_part)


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
        if len(candidates) < 2:
            return next(iter(candidates.values()), None)
        from cl_ray.models.routers import load_router

        router = load_router(record, objects, {name: each.router_part for name, each in candidates.items()}, CPU)
        assert router
        frames = map(self.spec.train.image, spread(len(self.spec.train), PROBE_FRAMES))
        distances = np.mean([router.distances(frame) for frame in frames], axis=0)
        return candidates[router.domains[distances.argmin()]]

    def job(self, title: str, inputs: Any, parent: Parent | None, previous: Network | None = None) -> Job:
        """`inputs` identifies the data, and `previous` is the live expert that this one would replace."""
        spec = self.kind.resolve(self._spec_under(parent))
        work = TrainExpert(self.kind, spec, parent.network if parent else None, previous)
        return Job.of(title, work, inputs, {START: parent.job} if parent and parent.job else {})

    def as_parent(self, id: str, job: Job, parent: Parent | None) -> Parent:
        spec = self._spec_under(parent)
        return Parent(id, self.kind.validate(spec), spec.base, job=job)

    def _spec_under(self, parent: Parent | None) -> TrainSpec:
        return replace(self.spec, base=parent.base) if parent and parent.base else self.spec

    def _fits(self, parent: Parent, *, named: bool) -> bool:
        own = self.kind.validate(self.spec)
        return parent.outline.kind == own.kind and self.kind.can_start_from(own, parent.outline, named=named)
