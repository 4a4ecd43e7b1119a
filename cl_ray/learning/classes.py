"""Planning one new class: its labels, and a specialist's job for each base."""

import hashlib
from dataclasses import replace

from cl_ray import files
from cl_ray.config import DataSpec, NewClass
from cl_ray.data import hold_out
from cl_ray.data.video import list_sources
from cl_ray.errors import ConfigError, DataError
from cl_ray.learning.bases import choose_base, distinct, is_available, resized, stored_bases
from cl_ray.learning.datasets import HELD_OUT_SHARE, Checked
from cl_ray.learning.steps import Identity, Plan, Step, is_gone, job_key, source_of
from cl_ray.store import Network
from cl_ray.store.records import digest_of
from cl_ray.training.jobs import Job
from cl_ray.training.lesson import ClassLesson, Split

BASE_DOMAIN = "base"


def plan_base(plan: Plan) -> Step:
    """A store with classes but no condition answers with the base itself, adopted without frames."""
    base = choose_base(
        plan, plan.config.expert.weights, plan.config.new_class(next(iter(plan.config.new_classes))).train
    )
    return Step(
        BASE_DOMAIN, "domain", "new", identity=Identity(base.preprocessing, {"weights": base.weights}), networks=(base,)
    )


def plan_class(plan: Plan, name: str) -> Step:
    new = plan.config.new_class(name)
    data = None if is_gone(new.data) else plan.checked(new)
    weights = plan.config.expert.weights
    given = choose_base(plan, weights, new.train) if weights and is_available(weights) else None

    settings = new.model_dump(mode="json", exclude={"data", "negatives", "base_data"}) | {
        "negatives": bool(new.negatives)
    }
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
    jobs = {}
    for index, base in enumerate(missing, len(kept)):
        role, lesson = f"specialist {index + 1}" if index else "specialist", _lesson(plan, name, new, data, base)
        live = plan.live("class").get(name)
        rival = next((n for n in live.networks if n.base == base), None) if live else None
        key = job_key(name, step.version_id, role, live and live.id, new.base_data)
        jobs[role] = Job(
            f"{name} {role}", key, "cl_ray.experts.arc.job:learn_specialist", {"lesson": lesson, "rival": rival}
        )
    return replace(step, jobs=jobs)


def _bases_in_service(plan: Plan) -> list[Network]:
    planned = [network for step in plan.steps.values() if step.kind == "domain" for network in step.networks]
    for job in plan.jobs:
        if base := job.arguments.get("network") or getattr(job.arguments.get("lesson"), "base", None):
            planned.append(base)
    return distinct([*stored_bases(plan), *planned])


def _lesson(plan: Plan, name: str, new: NewClass, data: Checked, base: Network) -> ClassLesson:
    dataset = data.dataset
    others = [version.networks[0] for other, version in plan.live("class").items() if other != name]
    known = {label.casefold(): label for network in (base, *others) for label in network.classes}
    aliases = {dataset.classes[0]: name} if len(dataset.classes) == 1 else {}
    labels = [aliases.get(label, label) for label, count in data.report.counts.get("train", {}).items() if count]
    rest, held = hold_out(data.samples, HELD_OUT_SHARE) if dataset.train else ([], [])
    if all(aliases.get(label, label).casefold() in known for label in dataset.classes):
        shown = ", ".join(aliases.get(label, label) for label in dataset.classes[:6]) + ", ..." * (
            len(dataset.classes) > 6
        )
        raise DataError(
            f"{files.redact(new.data)} has nothing new in it: the detector already knows {shown}. "
            "To adapt known classes to new footage, use add-domain."
        )
    if not (classes := tuple(label for label in labels if label.casefold() not in known)):
        raise DataError(f"{files.redact(new.data)} has no box of a new class in a training split.")

    def split(samples: list) -> Split:
        return replace(Split.of(dataset, samples), classes=classes, aliases=aliases)

    reported = dataset.val + dataset.test
    old = Split.of(dataset, reported or held) if len(dataset.classes) > 1 else None
    if new.base_data:
        labelled = plan.checked(DataSpec(data=new.base_data)).dataset
        old = Split.of(labelled, labelled.val + labelled.test or labelled.train)
    if old:
        shared = {
            label: known[label.casefold()] for label in old.classes if known.get(label.casefold()) in base.classes
        }
        if new.base_data and not shared:
            raise DataError(
                f"{files.redact(new.base_data)} labels none of the base's classes, so it cannot show forgetting."
            )
        old = replace(old, classes=tuple(dict.fromkeys(shared.values())), aliases=shared) if shared else None
    return ClassLesson(split(rest), split(held), split(reported), base, new.specialist, new.train, new.negatives, old)


def fingerprint_images(location: str) -> str:
    digest = hashlib.sha256()
    for file in list_sources(location):
        with files.stream(file) as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())  # type: ignore[arg-type]
    return digest.hexdigest()
