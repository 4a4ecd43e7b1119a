"""Planning one domain: its identity, its starting point and its two jobs."""

from collections.abc import Sequence
from dataclasses import replace

from cl_ray import files
from cl_ray.config import Domain, RouterSettings
from cl_ray.errors import ConfigError, DataError
from cl_ray.experts.arc.depth import first_layer
from cl_ray.learning.bases import choose_base, is_available
from cl_ray.learning.datasets import Checked
from cl_ray.learning.parents import choose_parent
from cl_ray.learning.steps import Identity, Plan, Step, is_gone, job_key, source_of
from cl_ray.store import Network, RouterRecord
from cl_ray.training.jobs import Job
from cl_ray.training.lesson import Lesson, Split

DETECTORS = {"yolo": "branch", "faster_rcnn": "faster_rcnn"}


def expert_kind(domain: Domain, task: str) -> str:
    if task == "segmentation":
        return "smp"
    if (arch := domain.expert.arch or "yolo") not in DETECTORS:
        raise ConfigError(f"expert.arch: {arch!r} is no detector. Choose from: {', '.join(DETECTORS)}.")
    return DETECTORS[arch]


def plan_domain(plan: Plan, name: str) -> Step:
    domain, task = plan.config.domain(name), plan.manifest.task
    kind = expert_kind(domain, task)
    data = None if is_gone(domain.data) else plan.checked(domain, labels_optional=bool(domain.adopt))
    weights = domain.adopt or (domain.expert.weights if kind == "branch" else None)
    given = _read_weights(plan, domain, data) if weights and is_available(weights) and (data or kind != "smp") else None

    settings = domain.model_dump(mode="json", exclude={"data": True, "adopt": True, "expert": {"weights"}})
    settings |= {"adopted": bool(domain.adopt), "router": plan.config.router.model_dump(exclude={"kind"})}
    inputs = ({"data": data.report.fingerprint} if data else {}) | ({"weights": given.weights} if given else {})
    step = plan.recall(name, "domain", Identity(settings, inputs))
    if step.known:
        return step
    if not data:
        why = "" if step.reason == "new" else f" {name} needs its data to be learned again: {step.reason}."
        raise DataError(f"{files.redact(domain.data)}, the data of {name}, is empty or does not exist.{why}")
    if weights and not given:
        raise ConfigError(f"{files.redact(weights)}, the weights for {name}, does not exist.")

    train, validation = (Split.of(data.dataset, samples) for samples in data.split())
    step = replace(step, source=source_of(domain))
    if domain.adopt and given:
        step = _adopting(plan, step, given, validation if data.dataset.task else None)
    else:
        base = (given or choose_base(plan, None, domain.train)) if kind == "branch" else None
        lesson = Lesson(train, validation, data.report.frame_size, domain.expert, domain.train, base)
        step = _training(plan, step, kind, lesson)

    images = [example.image for example in train.examples] if len(train) > 1 else [s.image for s in data.samples]
    router = router_job(f"{name} router", _key(plan, step, "router"), plan.manifest.router, images, plan.config.router)
    return replace(step, jobs={"router": router, **step.jobs})


def router_job(
    name: str, key: str, record: RouterRecord, images: Sequence[str | bytes], settings: RouterSettings
) -> Job:
    from cl_ray.routers import ROUTERS

    arguments = {"record": record, "images": images, "settings": settings}
    return Job(name, key, "cl_ray.routers:fit_part", arguments, heavy=False, trains=ROUTERS[record.kind].trains)


def _adopting(plan: Plan, step: Step, network: Network, validation: Split | None) -> Step:
    if not validation:
        return replace(step, networks=(network,))
    arguments = {"network": network, "validation": validation, "rival": _rival(plan, step)}
    key = _key(plan, step, "expert")
    job = Job(f"{step.name} scoring", key, "cl_ray.experts.job:assess", arguments, heavy=False, trains=False)
    return replace(step, jobs={"expert": job})


def _training(plan: Plan, step: Step, kind: str, lesson: Lesson) -> Step:
    def key(parent: str | None) -> str:
        return _key(plan, replace(step, parent=parent), "expert")

    _check_expert(kind, lesson)
    parent = choose_parent(plan, step.name, kind, lesson, key)
    lesson = replace(lesson, base=parent.base or lesson.base)
    arguments = {"kind": kind, "lesson": lesson, "rival": _rival(plan, step), **parent.arguments}
    job = Job(f"{step.name} expert", key(parent.id), "cl_ray.experts.job:learn_expert", arguments, parent.needs)
    return replace(step, parent=parent.id, jobs={"expert": job})


def _rival(plan: Plan, step: Step) -> Network | None:
    live = plan.live("domain").get(step.name)
    return live.networks[0] if live else None


def _key(plan: Plan, step: Step, role: str) -> str:
    entry = plan.manifest.entries.get(step.name)
    return job_key(step.name, step.version_id, role, entry and entry.live)


def _read_weights(plan: Plan, domain: Domain, data: Checked | None) -> Network:
    if plan.manifest.task == "detection":
        return choose_base(plan, domain.adopt or domain.expert.weights, domain.train, exact=bool(domain.adopt))
    from cl_ray.experts.segmentation.adoption import adopt

    assert domain.adopt and data
    return adopt(domain.adopt, domain.expert, domain.classes or data.dataset.classes, plan.objects)


def _check_expert(kind: str, lesson: Lesson) -> None:
    """Refuse now what would otherwise fail in a worker."""
    if kind == "smp":
        from cl_ray.experts.segmentation.network import describe

        describe(lesson.expert, len(lesson.train.classes))
    elif kind == "faster_rcnn":
        from cl_ray.experts.faster_rcnn import describe as describe_detector

        describe_detector(lesson.expert)
    elif lesson.base:
        first_layer(lesson.base, lesson.expert.depth)
