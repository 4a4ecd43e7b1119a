"""Carrying out a plan: each name is published as soon as its own jobs end."""

import functools
import shlex
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any, Literal

import numpy as np

from cl_ray.core.errors import ClRayError, StoreError, redact
from cl_ray.engine.jobs import Result, Runner, forget, job_file
from cl_ray.io.writing import write
from cl_ray.learning.gates import reason_to_hold, routing_drift
from cl_ray.learning.steps import EXTENSION, Plan, Step
from cl_ray.store import Manifest, Network, Version
from cl_ray.store.changes import publish
from cl_ray.store.records import TRAINED_ON

LIBRARIES = (
    "cl-ray",
    "torch",
    "torchvision",
    "timm",
    "segmentation-models-pytorch",
    "ultralytics-opencv-headless",
    "ray",
)


@dataclass(frozen=True)
class Outcome:
    name: str
    kind: str
    status: Literal["published", "staged", "skipped", "planned", "failed"]
    reason: str
    version: str
    parent: str | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    store: str = ""
    """Its location, without credentials."""


class LearningFailed(ClRayError):
    """Some names failed. `outcomes` says what became of each."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        super().__init__("\n".join(f"{o.name} failed: {o.reason}" for o in outcomes if o.status == "failed"))
        self.outcomes = outcomes


@dataclass(frozen=True)
class LearnOptions:
    dry_run: bool = False
    stage: bool = False
    force: bool = False
    extend: bool = False
    defaults: dict[str, Any] | None = None
    """What later `add-domain` commands start from."""


def learn(plan: Plan, runner: Runner, options: LearnOptions) -> list[Outcome]:
    entries = plan.manifest.entries
    outcomes = {name: _outcome(plan, step, "skipped" if step.known else "planned") for name, step in plan.steps.items()}
    waiting = [
        step
        for step in plan.steps.values()
        if not step.known or (options.force and step.known != plan.live(step.kind).get(step.name))
    ]
    if plan.extend and not options.force:
        _keep_staged_extensions(plan, waiting)
    if options.dry_run or not waiting:
        return list(outcomes.values())
    runner.check(plan.jobs)
    plan.objects.flush()
    if not entries:
        created = plan.store.create(plan.manifest)
        if (created.task, created.router) != (plan.manifest.task, plan.manifest.router):
            raise StoreError(f"Another command has just created {plan.store} with another task or router.")
    for job in plan.jobs:
        write(job_file(plan.store, job, "name"), job.name.encode())

    results: dict[str, Any] = {}

    def settle() -> None:
        for step in [step for step in waiting if all(job.key in results for job in step.jobs.values())]:
            waiting.remove(step)
            try:
                outcomes[step.name] = _publish(plan, step, {r: results[j.key] for r, j in step.jobs.items()}, options)
            except ClRayError as error:
                outcomes[step.name] = _outcome(plan, step, "failed", str(error))
            else:
                forget(plan.store, step.jobs.values())

    settle()
    for job, result in runner.run(plan.jobs, plan.store):
        results[job.key] = result
        settle()
    if any(outcome.status == "failed" for outcome in outcomes.values()):
        raise LearningFailed(list(outcomes.values()))
    return list(outcomes.values())


def _keep_staged_extensions(plan: Plan, steps: list[Step]) -> None:
    """An extension builds on the live version, and takes the place of a staged one."""
    for step in steps:
        staged = plan.staged(step.name)
        if staged and step.identity.differences(staged) and any(key.startswith(EXTENSION) for key in staged.inputs):
            promote = shlex.join(["cl-ray", "promote", redact(str(plan.store)), step.name])
            raise StoreError(
                f"{step.name} has a staged extension, whose frames this one would lose. "
                f"Run `{promote}` first, or add --force to drop it."
            )


def _publish(plan: Plan, step: Step, results: dict[str, Result | ClRayError], options: LearnOptions) -> Outcome:
    learned = step.known or _assemble(plan, step, results)
    drift = functools.cache(lambda revision: routing_drift(plan, plan.store.manifest(revision), learned))
    version = learned
    if learned.router_part and not step.known:
        version = learned.model_copy(
            update={"metrics": {**learned.metrics, "drift": drift(plan.store.revisions()[-1])}}
        )

    def hold(manifest: Manifest) -> str | None:
        # A bare base is what makes its staged classes usable once they are promoted.
        if options.stage and (step.known or step.jobs):
            return "staged on request"
        return None if options.force else reason_to_hold(plan, version, drift(manifest.revision))

    entry = publish(plan.store, version, plan.manifest.entries.get(step.name), hold, options.defaults).entries[
        step.name
    ]
    status: Any = "staged" if entry.staged else "published"
    return _outcome(plan, replace(step, known=version), status, entry.staged_reason or step.reason)


def _assemble(plan: Plan, step: Step, outcomes: dict[str, Result | ClRayError]) -> Version:
    results = {}
    for role, outcome in outcomes.items():
        if isinstance(outcome, ClRayError):
            raise outcome
        results[role] = outcome
    trained = [result for result in results.values() if "network" in result]
    attachments = {role: file for result in results.values() for role, file in result.get("attachments", {}).items()}
    if step.trained_on:
        attachments[TRAINED_ON] = plan.store.objects.put_arrays({"ids": np.array(sorted(step.trained_on), np.int64)})
    metrics = trained[0]["metrics"] if trained else {}
    return Version(
        id=step.version_id,
        name=step.name,
        kind=step.kind,
        settings=step.identity.settings,
        inputs=step.identity.inputs,
        parent=step.parent_id,
        networks=(*step.networks, *(Network.model_validate(result["network"]) for result in trained)),
        router_part=results.get("router", {}).get("part"),
        attachments=attachments,
        pooled={_pooled_id(plan, name): weight for name, weight in results.get("expert", {}).get("pooled", {}).items()},
        metrics=metrics | ({"left_out": dict(step.left_out)} if step.left_out else {}),
        source=step.source,
        jobs={role: result["run"] | result.get("facts", {}) for role, result in results.items()},
        libraries={name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)},
    )


def _pooled_id(plan: Plan, name: str) -> str:
    step = plan.steps.get(name)
    return f"{name}@{step.version_id if step and not step.known else plan.live('domain')[name].id}"


def _outcome(plan: Plan, step: Step, status: Any, reason: str = "") -> Outcome:
    metrics = step.known.metrics if step.known else {}
    return Outcome(
        step.name,
        step.kind,
        status,
        reason or step.reason,
        step.version_id,
        step.parent_id,
        metrics,
        redact(str(plan.store)),
    )
