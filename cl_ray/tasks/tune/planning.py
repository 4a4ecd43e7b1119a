"""From a point to the job that `train` would run there, cut down to what a score needs."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cl_ray.config import DataSpec
from cl_ray.core.errors import ConfigError, DataError
from cl_ray.data import hold_out
from cl_ray.engine.jobs import Job
from cl_ray.learning.classes import plan_class
from cl_ray.learning.datasets import HELD_OUT_SHARE, Checked
from cl_ray.learning.jobs import TrainExpert
from cl_ray.learning.planning import empty_plan, plan_domain
from cl_ray.learning.steps import Identity, Plan, Step
from cl_ray.models.base import TrainSpec
from cl_ray.models.yolo.specialists.job import TrainSpecialist
from cl_ray.models.yolo.specialists.spec import SpecialistSpec
from cl_ray.store import Objects
from cl_ray.store.records import Kind
from cl_ray.tasks.tune.space import Space
from cl_ray.tasks.tune.trial import Point


@dataclass(frozen=True)
class _Relearning(Plan):
    """Learns even what the store already holds, and reads each dataset once for all the trials."""

    datasets: dict[str, Checked] = field(default_factory=dict)

    def checked(self, spec: DataSpec, *, labels_optional: bool = False) -> Checked:
        if (key := spec.model_dump_json(include=set(DataSpec.model_fields))) not in self.datasets:
            self.datasets[key] = super().checked(spec, labels_optional=labels_optional)
        return self.datasets[key]

    def recall(self, name: str, kind: Kind, identity: Identity) -> Step:
        return Step(name, kind, "tuned", identity=identity)


class TrialJob(NamedTuple):
    job: Job
    spec: TrainSpec | SpecialistSpec
    stored: set[str]
    """The digests of the weights and statistics that it reads."""


class TrialPlanner:
    """Reads the config's store, for the base or the parent that `train` would take, and never writes to it."""

    def __init__(self, space: Space) -> None:
        self.space, plan = space, empty_plan(space.config)
        self._plan = _Relearning(plan.config, plan.store, plan.manifest, plan.objects)
        self.task = plan.manifest.task
        if space.is_class and self.task != "detection":
            raise ConfigError("Only a detector's new class can be tuned. Set tune.target to a domain.")

    def defaults(self) -> Point:
        """A domain's settings by key, as `train` would fill them in."""
        work = self.plan({}).job.work
        if not isinstance(work, TrainExpert):
            return {}
        sections = {"train": work.spec.settings, "expert": work.spec.expert}
        return {f"{name}.{k}": v for name, each in sections.items() for k, v in each.model_dump(mode="json").items()}

    def plan(self, point: Point) -> TrialJob:
        """The job's key covers the settings, and the contents of the data and of the starting weights."""
        plan, name = replace(self._plan, config=self.space.at(point), steps={}), self.space.target
        if self.space.is_class:
            step = _plan_class(plan, name)
            # Frames whose scores get reported must not choose the settings.
            spec = step.specialists[0]
            spec = replace(spec, reported=replace(spec.reported, examples=[]), base_data=None, method="trained")
            return TrialJob(Job.of(name, TrainSpecialist(spec), step.identity), spec, spec.base.tensor_files)
        step = _plan_domain(plan, name)
        assert step.expert and step.as_parent
        expert = replace(step.expert, spec=_held_out_only(step.expert.spec, name))
        networks = filter(None, (step.as_parent.base, step.parent.network if step.parent else None))
        pooled = expert.poolable(plan.live_parents())
        stored = {digest for network in networks for digest in network.tensor_files} | set(map(str, pooled.values()))
        return TrialJob(expert.job(name, step.identity, step.parent, pooled), expert.spec, stored)

    def supply(self, trial: TrialJob, objects: Objects) -> None:
        """Copy the weights that a job starts from."""
        for digest in trial.stored:
            objects.put(self._plan.objects.get(digest))


def _plan_class(plan: Plan, name: str) -> Step:
    if plan.config.domains and not (plan.config.expert.weights or plan.live("domain")):
        first = next(iter(plan.config.domains))  # It brings the base.
        plan.steps[first] = plan_domain(plan, first)
    return plan_class(plan, name)


def _plan_domain(plan: Plan, name: str) -> Step:
    domain = plan.config.domain(name)
    if domain.adopt:
        raise ConfigError(f"{name} adopts a finished model, so there is nothing to tune.")
    if domain.init in plan.config.domains and domain.init not in plan.live("domain"):
        raise ConfigError(f"{name} starts from {domain.init}, which {plan.store} lacks. Run `cl-ray train` first.")
    return plan_domain(plan, name)


def _held_out_only(spec: TrainSpec, name: str) -> TrainSpec:
    """Frames whose scores get reported must not choose the settings."""
    examples = {example.sample: example for example in spec.train.examples if example.sample}
    train, held = (
        replace(spec.train, examples=[examples[sample] for sample in samples])
        for samples in hold_out(list(examples), HELD_OUT_SHARE)
    )
    if not held:
        raise DataError(f"{name} has too few training images to hold any out for a sweep.")
    return replace(spec, train=train, validation=held)
