"""Resolving `init`: the expert that a new one starts from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cl_ray import files
from cl_ray.errors import ConfigError, choices
from cl_ray.learning.steps import Plan
from cl_ray.store import Network, Version
from cl_ray.training.jobs import Job
from cl_ray.training.lesson import Lesson

PROBE_FRAMES = 16


@dataclass(frozen=True)
class Parent:
    id: str | None = None
    base: Network | None = None
    """A YOLO expert grows from its parent's base."""
    arguments: dict[str, Any] = field(default_factory=dict)
    needs: dict[str, Job] = field(default_factory=dict)

    @classmethod
    def stored(cls, name: str, version_id: str, network: Network) -> "Parent":
        base = network.root if network.root.kind == "yolo" else None
        return cls(f"{name}@{version_id}", base, {"start": {"network": network.model_dump(mode="json")}})


def choose_parent(plan: Plan, name: str, kind: str, lesson: Lesson, key: Callable[[str | None], str]) -> Parent:
    """`key` gives the expert job's key under a parent."""
    init, live = plan.config.domain(name).init, plan.live("domain")
    if init == "pretrained":
        return Parent()
    if init != "nearest":
        return _named(plan, name, init, kind, lesson)
    # A domain's own earlier version may have trained on frames that now validate.
    fitting = {other: v for other, v in live.items() if other != name and _fits(v.networks[0], kind, lesson, True)}
    parents = {other: Parent.stored(other, version.id, version.networks[0]) for other, version in fitting.items()}
    # An interrupted run keeps its choice, even if it has published a nearer expert since.
    for parent in (Parent(), *parents.values()):
        if files.exists(f"{plan.store.jobs}/{key(parent.id)}"):
            return parent
    return parents[_nearest(plan, fitting, lesson)] if parents else Parent()


def _named(plan: Plan, name: str, init: str, kind: str, lesson: Lesson) -> Parent:
    step, live = plan.steps.get(init), plan.live("domain")
    if step and not step.known and (job := step.jobs.get("expert")) and "lesson" in job.arguments:
        theirs: Lesson = job.arguments["lesson"]
        fits = job.arguments["kind"] == kind and _shape(theirs, kind) == _shape(lesson, kind)
        parent = Parent(f"{init}@{step.version_id}", theirs.base, needs={"start": job})
    else:
        if step and not step.known:
            version_id, network = step.version_id, (step.networks or (step.jobs["expert"].arguments["network"],))[0]
        elif version := live.get(init) or (step and step.known):
            version_id, network = version.id, version.networks[0]
        else:
            options = ["pretrained", "nearest", *live, *plan.config.domains.keys() - {name}]
            raise ConfigError(f"{name}: init names {init!r}, which is no domain. {choices(init, options)}")
        fits, parent = _fits(network, kind, lesson, False), Parent.stored(init, version_id, network)
    if not fits:
        raise ConfigError(f"{name} cannot start from {init}: their architectures differ. Set init=pretrained.")
    return parent


def _shape(lesson: Lesson, kind: str) -> dict[str, Any]:
    """What two experts must share for one to start from the other."""
    if kind == "branch":
        return {}
    arch = {"arch": (lesson.expert.arch or "deeplabv3plus").lower()} if kind == "smp" else {}
    return {**arch, "encoder": lesson.expert.encoder}


def _fits(network: Network, kind: str, lesson: Lesson, strictly: bool) -> bool:
    """Asked for by name, a parent brings its own base or options. The nearest must have those that were set."""
    if kind == "branch":
        return network.kind == "branch" and network.base == lesson.base if strictly else network.root.kind == "yolo"
    options = {"options": lesson.expert.options} if strictly and kind == "smp" else {}
    return network.kind == kind and all(
        network.architecture[k] == v for k, v in (_shape(lesson, kind) | options).items()
    )


def _nearest(plan: Plan, candidates: dict[str, Version], lesson: Lesson) -> str:
    if len(candidates) == 1:
        return next(iter(candidates))
    from cl_ray.routers import load_router

    router = load_router(plan.manifest.router, plan.objects, candidates)
    assert router
    return nearest_domain(router, lesson)


def nearest_domain(router: Any, lesson: Lesson) -> str:
    from cl_ray.routers.base import spread

    frames = map(lesson.train.image, spread(len(lesson.train), PROBE_FRAMES))
    return router.domains[np.mean([router.distances(frame) for frame in frames], axis=0).argmin()]
