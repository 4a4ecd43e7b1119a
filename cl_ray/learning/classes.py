"""Planning one new class: its identity, and a specialist's job for each base."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from cl_ray.config import NewClass, SpecialistSettings, merge, validate
from cl_ray.core.errors import ConfigError, DataError, redact
from cl_ray.core.hardware import CPU
from cl_ray.core.names import index_of
from cl_ray.data.splitting import spread
from cl_ray.data.video import list_sources
from cl_ray.io import files
from cl_ray.learning.class_job import class_job
from cl_ray.learning.datasets import Checked
from cl_ray.learning.labels import specialist_spec
from cl_ray.learning.parents import Parent
from cl_ray.learning.steps import EXTENSION, Identity, Plan, Step, is_available, is_gone, source_of
from cl_ray.models.yolo.bases import choose_base, distinct_bases, resized
from cl_ray.models.yolo.specialists.spec import CROPS, Extended, SpecialistSpec
from cl_ray.store import Network
from cl_ray.store.records import digest_of

BASE_DOMAIN = "base"
PROBE_FRAMES = 16


def plan_base(plan: Plan) -> Step | None:
    """The base itself, adopted without frames. It answers for a store without conditions, and for unknown frames."""
    if plan.extend and plan.config.new_classes:
        return None
    if plan.config.domains or plan.live("domain"):
        base = _base_for_unknown_frames(plan)
    elif BASE_DOMAIN in plan.config.new_classes:
        raise ConfigError(f"{BASE_DOMAIN} names the detector that classes are added to. Choose another name.")
    else:
        first = plan.config.new_class(next(iter(plan.config.new_classes)))
        base = choose_base(plan.config.expert.weights, first.train, plan.stored_bases(), plan.objects)
    if not base:
        return None
    identity = Identity(base.preprocessing, {"weights": base.weights})
    return Step(
        BASE_DOMAIN, "domain", "new", identity=identity, networks=(base,), as_parent=Parent.finished(BASE_DOMAIN, base)
    )


def _base_for_unknown_frames(plan: Plan) -> Network | None:
    """That of the first condition to relearn what its base already finds. An untrained base would be no help."""
    if BASE_DOMAIN in {*plan.manifest.entries, *plan.config.domains, *plan.config.new_classes}:
        return None
    for step in plan.steps.values():
        if step.expert and step.as_parent and (base := step.as_parent.base) and base.kind == "yolo":
            from cl_ray.models.yolo.survey import survey

            train = step.expert.spec.train
            some = replace(train, examples=[train.examples[index] for index in spread(len(train), PROBE_FRAMES)])
            resemblances = survey(base, plan.objects, CPU, some)
            if any(
                index_of(label, each.look_alikes) is not None or each.same_as for label, each in resemblances.items()
            ):
                return base
    return None


def plan_class(plan: Plan, name: str) -> Step:
    new = plan.config.new_class(name)
    if plan.extend:
        return _plan_extension(plan, name, new)
    if not new.data:
        raise ConfigError(f"new_classes.{name}.data: a value is needed.")
    data = None if is_gone(new.data) else plan.checked(new)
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
    specs = [specialist_spec(plan, name, new, data, base) for base in missing]
    earlier = (plan.store.trained_on(step.known) or set()) if step.known else set()
    step = Step(name, "class", reason, identity=identity, source=source_of(new), networks=kept)
    return _with_jobs(plan, replace(step, trained_on=earlier | data.ids(specs[0].pictures)), specs, new, data)


def _plan_extension(plan: Plan, name: str, new: NewClass) -> Step:
    """The new version keeps the identity of the live one, so `train` with the first config leaves it alone."""
    live = plan.to_extend(name, "class")
    if not (new.data or new.negatives):
        raise ConfigError(f"There is nothing to extend {name} with. Give more pictures, --negatives or both.")
    for location in (new.data, new.negatives):
        if location and is_gone(location):
            raise DataError(f"{redact(location)} is empty or does not exist.")
    if plan.config.expert.weights:
        raise ConfigError(f"--extend keeps {name} on its base. Leave out --base, or learn it anew without --extend.")
    given = new.model_dump(mode="json", include={"specialist", "train"}, exclude_unset=True)
    settings = validate(SpecialistSettings, merge(live.settings["specialist"], given.get("specialist", {})))
    new, data = new.model_copy(update={"specialist": settings}), plan.checked(new) if new.data else None

    extension = digest_of(
        [data and data.report.fingerprint, new.negatives and fingerprint_images(new.negatives), given]
    )
    if extension in live.inputs.values():
        return Step(name, "class", "already extended with this", known=live)
    identity = Identity(live.settings, live.inputs | {EXTENSION + live.id: extension})
    if (step := plan.recall(name, "class", identity)).known:
        return step

    crops = live.attachments.get(CROPS)
    specs = [specialist_spec(plan, name, new, data, n.root, Extended(n, crops)) for n in live.networks]
    if not (data or (crops and specs[0].has_crop_check)):
        raise DataError(f"{name} has kept no crops to set against the negatives. Give some pictures of it too.")
    trained_on = (plan.store.trained_on(live) or set()) | (data.ids(specs[0].pictures) if data else set())
    source = source_of(new) if data else live.source
    step = Step(name, "class", f"extends {live.id}", identity=identity, source=source, trained_on=trained_on)
    return _with_jobs(plan, step, specs, new, data)


def _with_jobs(plan: Plan, step: Step, specs: Sequence[SpecialistSpec], new: NewClass, data: Checked | None) -> Step:
    if data and (live := plan.live("class").get(step.name)):
        seen = plan.store.trained_on(live) or set()
        specs = [replace(spec, reported=data.unseen(spec.reported, seen)) for spec in specs]
    jobs = {}
    for index, spec in enumerate(specs, len(step.networks)):
        role = f"specialist {index + 1}" if index else "specialist"
        jobs[role] = class_job(plan, step.name, role, spec, (step.name, step.identity, new.base_data))
    return replace(step, jobs=jobs, specialists=specs, left_out=data.left_out if data else {})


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
