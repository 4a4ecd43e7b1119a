"""The experts' jobs of one command: which expert starts from which, and whose statistics each one pools."""

import graphlib
from collections.abc import Mapping
from dataclasses import replace

from cl_ray.core.errors import ConfigError
from cl_ray.engine.jobs import Job
from cl_ray.io import files
from cl_ray.learning.parents import ExpertPlan, Parent
from cl_ray.learning.steps import Plan, Step
from cl_ray.models.base import PoolingKind


def plan_experts(plan: Plan) -> None:
    """Give each domain of `plan.steps` that trains an expert its jobs."""
    experts = {name: step.expert for name, step in plan.steps.items() if step.expert}
    summaries = _summaries(plan, experts)
    inits = {name: _init(plan, expert, experts) for name, expert in experts.items()}
    for name in parents_first(inits):
        plan.steps[name] = _with_jobs(plan, plan.steps[name], inits[name], summaries)


def parents_first(inits: Mapping[str, str]) -> list[str]:
    graph = {name: {init} & inits.keys() - {name} for name, init in inits.items()}
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        raise ConfigError(f"init goes in a circle: {' starts from '.join(reversed(error.args[1]))}.") from None


def _pooling_with(expert: ExpertPlan, experts: Mapping[str, ExpertPlan]) -> list[ExpertPlan]:
    """The experts of this command that share statistics with this one, itself included."""
    if not isinstance(expert.kind, PoolingKind):
        return []
    return [other for other in experts.values() if other.kind is expert.kind and other.spec.base == expert.spec.base]


def _summaries(plan: Plan, experts: Mapping[str, ExpertPlan]) -> dict[str, Parent]:
    """The domains that others of this command pool. A lone one sums its frames in its expert's job."""
    return {
        name: replace(expert.outlined(name), statistics=expert.summary_job(plan.steps[name].job_inputs))
        for name, expert in experts.items()
        if len(_pooling_with(expert, experts)) > 1
    }


def _init(plan: Plan, expert: ExpertPlan, experts: Mapping[str, ExpertPlan]) -> str:
    """With no stored expert to start from, pooling experts start from the one among them that has the most frames."""
    init = plan.config.domain(expert.name).init
    if init != "nearest" or expert.candidates(plan.live_parents()):
        return init
    free = [each for each in _pooling_with(expert, experts) if plan.config.domain(each.name).init not in experts]
    largest = max(free, key=lambda each: len(each.spec.train), default=expert)
    return init if largest is expert else largest.name


def _with_jobs(plan: Plan, step: Step, init: str, summaries: Mapping[str, Parent]) -> Step:
    expert, live = step.expert, plan.live_parents()
    assert expert
    unchanged = {name: each for name, each in live.items() if name not in plan.steps or plan.steps[name].known}
    pooled = expert.poolable({**unchanged, **summaries})
    own = summaries[step.name].statistics if step.name in summaries else None
    summary = own if isinstance(own, Job) else None

    def job(parent: Parent | None) -> Job:
        return expert.job(f"{step.name} expert", step.job_inputs, parent, pooled, summary, step.reference)

    def was_begun(parent: Parent | None) -> bool:
        return files.exists(f"{plan.store.jobs}/{job(parent).key}")

    if step.parent or init == "pretrained":
        parent = step.parent
    elif init != "nearest":
        parent = expert.named_parent(init, _nameable(plan))
    elif begun := [each for each in (None, *expert.candidates(live).values()) if was_begun(each)]:
        parent = begun[0]  # An interrupted run keeps its choice, even if it has published a nearer expert since.
    else:
        parent = expert.nearest_parent(live, plan.manifest.router, plan.objects)
    jobs = {**step.jobs, **({"statistics": summary} if summary else {}), "expert": job(parent)}
    sources = {
        name: each if isinstance(each, str) else plan.steps[name].identity.version_id(None)
        for name, each in pooled.items()
    }
    step = replace(step, parent=parent, pooled=sources, jobs=jobs)
    return replace(step, as_parent=expert.as_parent(f"{step.name}@{step.version_id}", jobs["expert"], parent))


def _nameable(plan: Plan) -> dict[str, Parent]:
    """What `init` can name: a version that this command learns, or else a live one, or else a staged one."""
    known = {name: Parent.stored(step.known) for name, step in plan.steps.items() if step.known}
    return known | plan.live_parents() | {name: step.as_parent for name, step in plan.steps.items() if step.as_parent}
