"""Planning a new class in a segmentation store: a small head on each shared backbone in service."""

from dataclasses import replace

from cl_ray.config import ExpertSettings, NewClass, merge
from cl_ray.core.errors import ConfigError, DataError, redact
from cl_ray.core.names import index_of
from cl_ray.core.resizing import fit_size
from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Job
from cl_ray.learning.datasets import Checked
from cl_ray.learning.steps import Identity, Plan, Step, is_gone, source_of
from cl_ray.metrics.segmentation import ANYTHING_ELSE
from cl_ray.models.base import STATISTICS, TrainSpec
from cl_ray.models.shared.class_job import TrainMaskClass, class_budget
from cl_ray.models.shared.defaults import DEFAULTS
from cl_ray.models.shared.kind import checked_backbone
from cl_ray.store import Network
from cl_ray.store.records import digest_of


def plan_mask_class(plan: Plan, name: str) -> Step:
    new, live = _settings(plan, name), plan.live("class").get(name)
    data = None if is_gone(new.data) else plan.checked(new)
    if plan.extend:
        live = plan.to_extend(name, "class")
    else:
        settings = new.model_dump(mode="json", exclude={"data", "labels", "negatives", "base_data", "specialist"})
        inputs = {}
        if data:  # A domain on another backbone calls for another head, if the data is still there to learn it from.
            weights = sorted(base.weights for base, _ in _backbones(plan))
            inputs = {"data": data.report.fingerprint, "backbones": digest_of(weights)}
        step = plan.recall(name, "class", Identity(settings, inputs))
        if step.known:
            return step
    if not data:
        raise DataError(f"{redact(new.data)}, the data of {name}, is empty or does not exist.")

    learned = (plan.store.trained_on(live) if live else None) or set()
    parts = data.split(spare_few=True, learned=learned if plan.extend else ())
    train, validation = (_two_classes(data, name, Split.of(data.dataset, part)) for part in parts)
    backbones, earlier = _backbones(plan), None
    if plan.extend and live:
        if not train or data.report.fingerprint in live.inputs.values():
            return Step(name, "class", "these frames are already learned", known=live)
        step = Step(name, "class", f"extended by {len(train)} frames", identity=Identity.extending(live, data))
        backbones, earlier = [(each.root, each.preprocessing["long_side"]) for each in live.networks], live

    jobs = {}
    for number, (base, long_side) in enumerate(backbones, 1):
        previous = next((each for each in live.networks if each.base == base), None) if live else None
        spec = TrainSpec(
            train,
            data.unseen(validation, learned),
            fit_size(data.report.frame_size, long_side),
            ExpertSettings(max_size=max(32, long_side)),
            class_budget(len(train), base).fill(new.train, len(train)),
            checked_backbone(base, plan.objects),
            extends=earlier.attachments[f"{STATISTICS} {base.weights}"] if earlier else None,
        )
        role = f"head {number}" if number > 1 else "head"
        jobs[role] = Job.of(f"{name} {role}", TrainMaskClass(spec, previous), step.job_inputs)
    trained_on = data.ids(train) | (learned if earlier else set())
    left_out = dict(data.left_out)
    if whole := sum(not version.networks[0].base for version in plan.live("domain").values()):
        left_out["domains whose experts are whole networks, and cannot take it"] = whole
    source = earlier.source if earlier and not data.dataset.val else source_of(new)
    return replace(step, source=source, left_out=left_out, trained_on=trained_on, jobs=jobs)


def _settings(plan: Plan, name: str) -> NewClass:
    new = plan.config.new_class(name)
    if not new.data:
        raise ConfigError(f"new_classes.{name}.data: a value is needed.")
    if new.negatives or new.base_data or plan.config.expert.weights:
        raise ConfigError(
            f"{plan.store} is for segmentation, and --base, --negatives and --base-data are for detection. "
            "To teach it what the class is not, put frames whose masks are all background among the others."
        )
    return new.model_validate(merge({"train": DEFAULTS["train"]}, new.model_dump(exclude_unset=True)))


def _backbones(plan: Plan) -> list[tuple[Network, int]]:
    """Each shared backbone, with the long side of its first expert."""
    known = [step.known for step in plan.steps.values() if step.known and step.kind == "domain"]
    experts = [each.networks[0] for each in sorted([*plan.live("domain").values(), *known], key=lambda v: v.created)]
    sides = [(expert.base, expert.preprocessing["long_side"]) for expert in experts]
    sides += [
        (step.expert.spec.base, max(step.expert.spec.working_size)) for step in plan.steps.values() if step.expert
    ]
    backbones = {base.weights: (base, side) for base, side in reversed(sides) if base}
    if backbones:
        return list(backbones.values())
    for base in plan.stored_bases():
        checked_backbone(base, plan.objects)
    if not sides:
        raise ConfigError(f"{plan.store} has no live domain for the class to join. Run add-domain first.")
    raise ConfigError(
        f"The experts of {plan.store} are whole networks, which take no new class. Either learn its domains again "
        "with expert.arch=shared and then add the class, or label the class in a domain's own masks and learn "
        "that domain again."
    )


def _two_classes(data: Checked, name: str, split: Split) -> Split:
    """The split with two classes: anything else, and the new one."""
    labels, where = data.dataset.classes, redact(data.dataset.location)
    if (index := index_of(name, labels)) is None:
        if len(labels) != 2:
            raise DataError(f"{where} labels {', '.join(labels)}, and none is {name}. Set rename: {{THEIRS: {name}}}.")
        index = 0 if labels[1] == data.dataset.unpainted else 1
    pixels = data.report.counts.get("train", {})
    if not pixels.get(labels[index]):
        raise DataError(
            f"The training masks of {where} have no pixel of {labels[index]}, so there is nothing to learn."
        )
    if pixels[labels[index]] == sum(pixels.values()):
        raise DataError(f"The training masks of {where} label only {name}. Label the rest as background.")
    aliases = dict.fromkeys(labels, ANYTHING_ELSE) | {labels[index]: name}
    return replace(split, classes=(ANYTHING_ELSE, name), aliases=aliases)
