"""Planning one domain: its identity, its starting point and its jobs."""

from dataclasses import replace
from typing import Any

from cl_ray.config import DataSpec, Domain
from cl_ray.core.errors import ConfigError, DataError, redact
from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Job
from cl_ray.io import files
from cl_ray.learning.jobs import FitRouter, ScoreExpert
from cl_ray.learning.parents import ExpertPlan, Parent
from cl_ray.learning.steps import Identity, Plan, Step, is_available, is_gone, source_of
from cl_ray.models.base import TrainSpec
from cl_ray.models.kinds import kind_for
from cl_ray.store import Network


def plan_domain(plan: Plan, name: str) -> Step:
    domain = plan.config.domain(name)
    kind = kind_for(domain.expert, plan.manifest.task)
    data = None if is_gone(domain.data) else plan.checked(domain, labels_optional=bool(domain.adopt))
    weights, given = kind.given_weights(domain), None
    if weights and is_available(weights):
        given = kind.read_weights(domain, data.dataset.classes if data else None, plan.stored_bases(), plan.objects)

    settings = domain.model_dump(
        mode="json", exclude={"data": True, "base_data": True, "adopt": True, "expert": {"weights"}}
    )
    settings |= {"adopted": bool(domain.adopt), "router": plan.config.router.model_dump(exclude={"kind"})}
    inputs = ({"data": data.report.fingerprint} if data else {}) | ({"weights": given.weights} if given else {})
    step = plan.recall(name, "domain", Identity(settings, inputs))
    if step.known:
        return step
    if not data:
        why = "" if step.reason == "new" else f" {name} needs its data to be learned again: {step.reason}."
        raise DataError(f"{redact(domain.data)}, the data of {name}, is empty or does not exist.{why}")
    if weights and not given:
        raise ConfigError(f"{redact(weights)}, the weights for {name}, does not exist.")

    train, validation = (Split.of(data.dataset, samples) for samples in data.split())
    frames = [example.image for example in train.examples] if len(train) > 1 else [s.image for s in data.samples]
    step = replace(step, source=source_of(domain), frames=frames, trained_on=set() if domain.adopt else data.ids(train))
    if domain.adopt and given:
        step = _adopting(plan, step, given, validation if data.dataset.task else None)
    else:
        base = given or kind.choose_base(domain, plan.stored_bases(), plan.objects)
        spec = TrainSpec(
            train, validation, data.report.frame_size, domain.expert, domain.train, base, _base_data(plan, domain)
        )
        step = _training(plan, step, ExpertPlan(name, kind, spec), domain.init)

    router = Job.of(f"{name} router", FitRouter(plan.manifest.router, frames, plan.config.router), _inputs(step))
    return replace(step, jobs={"router": router, **step.jobs})


def _base_data(plan: Plan, domain: Domain) -> Split | None:
    if not domain.base_data:
        return None
    dataset = plan.checked(DataSpec(data=domain.base_data)).dataset
    return Split.of(dataset, dataset.val + dataset.test or dataset.train)


def _adopting(plan: Plan, step: Step, network: Network, validation: Split | None) -> Step:
    step = replace(step, as_parent=Parent.finished(f"{step.name}@{step.version_id}", network))
    if not validation:
        return replace(step, networks=(network,))
    work = ScoreExpert(network, validation, _live_expert(plan, step))
    return replace(step, jobs={"expert": Job.of(f"{step.name} scoring", work, _inputs(step))})


def _training(plan: Plan, step: Step, expert: ExpertPlan, init: str) -> Step:
    def job(parent: Parent | None) -> Job:
        return expert.job(f"{step.name} expert", _inputs(step), parent, _live_expert(plan, step))

    def was_begun(parent: Parent | None) -> bool:
        return files.exists(f"{plan.store.jobs}/{job(parent).key}")

    live = plan.live_parents()
    if init == "pretrained":
        parent = None
    elif init != "nearest":
        parent = expert.named_parent(init, _nameable(plan))
    elif begun := [each for each in (None, *expert.candidates(live).values()) if was_begun(each)]:
        parent = begun[0]  # An interrupted run keeps its choice, even if it has published a nearer expert since.
    else:
        parent = expert.nearest_parent(live, plan.manifest.router, plan.objects)
    step = replace(step, expert=expert, parent=parent, jobs={"expert": job(parent)})
    return replace(step, as_parent=expert.as_parent(f"{step.name}@{step.version_id}", step.jobs["expert"], parent))


def _nameable(plan: Plan) -> dict[str, Parent]:
    """What `init` can name: a version that this command learns, or else a live one, or else a staged one."""
    known = {
        name: Parent.finished(f"{name}@{step.known.id}", step.known.networks[0])
        for name, step in plan.steps.items()
        if step.known
    }
    return known | plan.live_parents() | {name: step.as_parent for name, step in plan.steps.items() if step.as_parent}


def _live_expert(plan: Plan, step: Step) -> Network | None:
    live = plan.live("domain").get(step.name)
    return live.networks[0] if live else None


def _inputs(step: Step) -> Any:
    return step.name, step.identity
