"""Planning one new class: its identity, and a specialist's job for each base."""

import hashlib
from dataclasses import replace

from cl_ray import files
from cl_ray.data.video import list_sources
from cl_ray.errors import ConfigError, DataError
from cl_ray.learning.bases import choose_base, distinct, is_available, resized, stored_bases
from cl_ray.learning.labels import class_lesson
from cl_ray.learning.steps import Identity, Plan, Step, is_gone, job_key, source_of
from cl_ray.store import Network
from cl_ray.store.records import digest_of
from cl_ray.training.jobs import Job

BASE_DOMAIN = "base"


def plan_base(plan: Plan) -> Step:
    """A store with classes but no condition answers with the base itself, adopted without frames."""
    first = plan.config.new_class(next(iter(plan.config.new_classes)))
    base = choose_base(plan, plan.config.expert.weights, first.train)
    identity = Identity(base.preprocessing, {"weights": base.weights})
    return Step(BASE_DOMAIN, "domain", "new", identity=identity, networks=(base,))


def plan_class(plan: Plan, name: str) -> Step:
    new = plan.config.new_class(name)
    data = None if is_gone(new.data) else plan.checked(new)
    weights = plan.config.expert.weights
    given = choose_base(plan, weights, new.train) if weights and is_available(weights) else None

    settings = new.model_dump(mode="json", exclude={"data", "negatives", "base_data"})
    settings["negatives"] = bool(new.negatives)
    inputs = ({"data": data.report.fingerprint} if data else {}) | ({"weights": given.weights} if given else {})
    if new.negatives and not is_gone(new.negatives):
        inputs["negatives"] = fingerprint_images(new.negatives)
    step = plan.recall(name, "class", Identity(settings, inputs))
    if step.known and not (data and step.known == plan.live("class").get(name)):
        return step
    if not data:
        raise DataError(f"{files.redact(new.data)}, the data of {name}, is empty or does not exist.")

    kept = step.known.networks if step.known else ()
    bases = [resized(base, new.train) for base in (*([given] if given else []), *_bases_in_service(plan))]
    missing = [base for base in distinct(bases) if base not in [network.base for network in kept]]
    if step.known and not missing:
        return step
    if new.negatives and "negatives" not in inputs:
        raise DataError(f"{files.redact(new.negatives)}, the negatives of {name}, is empty or does not exist.")
    if weights and not given and not step.known:
        raise ConfigError(f"{files.redact(weights)}, the base for {name}, does not exist.")

    missing = missing or [choose_base(plan, None, new.train)]
    identity = Identity(settings, inputs | {"bases": digest_of([n.root.model_dump() for n in (*kept, *missing)])})
    reason = "an expert has no specialist for it" if step.known else step.reason
    step = Step(name, "class", reason, identity=identity, source=source_of(new), networks=kept)
    live, jobs = plan.live("class").get(name), {}
    for index, base in enumerate(missing, len(kept)):
        role = f"specialist {index + 1}" if index else "specialist"
        rival = next((network for network in live.networks if network.base == base), None) if live else None
        arguments = {"lesson": class_lesson(plan, name, new, data, base), "rival": rival}
        key = job_key(name, step.version_id, role, live and live.id, new.base_data)
        jobs[role] = Job(f"{name} {role}", key, "cl_ray.experts.arc.job:learn_specialist", arguments)
    return replace(step, jobs=jobs)


def _bases_in_service(plan: Plan) -> list[Network]:
    planned = [network for step in plan.steps.values() if step.kind == "domain" for network in step.networks]
    for job in plan.jobs:
        if base := job.arguments.get("network") or getattr(job.arguments.get("lesson"), "base", None):
            planned.append(base)
    return distinct([*stored_bases(plan), *planned])


def fingerprint_images(location: str) -> str:
    digest = hashlib.sha256()
    for file in list_sources(location):
        with files.stream(file) as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())  # type: ignore[call-overload]
    return digest.hexdigest()
