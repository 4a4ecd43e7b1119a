"""Planning one new class: its identity, and a specialist's job for each base."""

import hashlib
from dataclasses import replace

from cl_ray.core.errors import ConfigError, DataError, redact
from cl_ray.data.video import list_sources
from cl_ray.engine.jobs import Job
from cl_ray.io import files
from cl_ray.learning.labels import specialist_spec
from cl_ray.learning.parents import Parent
from cl_ray.learning.steps import Identity, Plan, Step, is_available, is_gone, source_of
from cl_ray.models.yolo.bases import choose_base, distinct_bases, resized
from cl_ray.models.yolo.specialists.job import TrainSpecialist
from cl_ray.store import Network
from cl_ray.store.records import digest_of

BASE_DOMAIN = "base"


def plan_base(plan: Plan) -> Step | None:
    """A store with classes but no condition answers with the base itself, adopted without frames."""
    if plan.config.domains or plan.live("domain"):
        return None
    if BASE_DOMAIN in plan.config.new_classes:
        raise ConfigError(f"{BASE_DOMAIN} names the detector that classes are added to. Choose another name.")
    first = plan.config.new_class(next(iter(plan.config.new_classes)))
    base = choose_base(plan.config.expert.weights, first.train, plan.stored_bases(), plan.objects)
    identity = Identity(base.preprocessing, {"weights": base.weights})
    return Step(
        BASE_DOMAIN, "domain", "new", identity=identity, networks=(base,), as_parent=Parent.finished(BASE_DOMAIN, base)
    )


def plan_class(plan: Plan, name: str) -> Step:
    new = plan.config.new_class(name)
    if not (new.data or plan.extend):
        raise ConfigError(f"new_classes.{name}.data: a value is needed.")
    data = None if not new.data or is_gone(new.data) else plan.checked(new)
    weights = plan.config.expert.weights
    given = None
    if weights and is_available(weights):
        given = choose_base(weights, new.train, plan.stored_bases(), plan.objects)

    settings = new.model_dump(mode="json", exclude={"data", "labels", "negatives", "base_data"})
    settings["negatives"] = bool(new.negatives)
    inputs = ({"data": data.report.fingerprint} if data else {}) | ({"weights": given.weights} if given else {})
    if new.negatives and not is_gone(new.negatives):
        inputs["negatives"] = fingerprint_images(new.negatives)
    step = plan.recall(name, "class", Identity(settings, inputs))
    if step.known and not (data and step.known == plan.live("class").get(name)):
        return step
    if not data:
        raise DataError(f"{redact(new.data)}, the data of {name}, is empty or does not exist.")

    kept = step.known.networks if step.known else ()
    bases = [resized(base, new.train) for base in (*([given] if given else []), *_bases_in_service(plan))]
    missing = [base for base in distinct_bases(bases) if base not in [network.base for network in kept]]
    if step.known and not missing:
        return step
    if new.negatives and "negatives" not in inputs:
        raise DataError(f"{redact(new.negatives)}, the negatives of {name}, is empty or does not exist.")
    if weights and not given and not step.known:
        raise ConfigError(f"{redact(weights)}, the base for {name}, does not exist.")

    missing = missing or [choose_base(None, new.train, plan.stored_bases(), plan.objects)]
    identity = Identity(settings, inputs | {"bases": digest_of([n.root.model_dump() for n in (*kept, *missing)])})
    reason = "an expert has no specialist for it" if step.known else step.reason
    step = Step(name, "class", reason, identity=identity, source=source_of(new), networks=kept)
    specs = [specialist_spec(plan, name, new, data, base) for base in missing]
    live, jobs = plan.live("class").get(name), {}
    for index, spec in enumerate(specs, len(kept)):
        role = f"specialist {index + 1}" if index else "specialist"
        previous = next((network for network in live.networks if network.base == spec.base), None) if live else None
        jobs[role] = Job.of(f"{name} {role}", TrainSpecialist(spec, previous), (name, identity, new.base_data))
    return replace(step, jobs=jobs, specialists=specs)


def _bases_in_service(plan: Plan) -> list[Network]:
    """The store's, and those that this command brings."""
    of_domains = [step.as_parent.base for step in plan.steps.values() if step.as_parent and step.as_parent.base]
    of_classes = [spec.base for step in plan.steps.values() for spec in step.specialists]
    return distinct_bases([*plan.stored_bases(), *of_domains, *of_classes])


def fingerprint_images(location: str) -> str:
    digest = hashlib.sha256()
    for file in list_sources(location):
        with files.stream(file) as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())  # type: ignore[call-overload]
    return digest.hexdigest()
