"""Reading one domain's settings and data: its identity, whether it needs learning, and what it would learn from."""

from collections.abc import Container
from dataclasses import replace

from cl_ray.config import DataSpec, Domain
from cl_ray.core.errors import ConfigError, DataError, redact
from cl_ray.core.names import index_of
from cl_ray.core.resizing import fit_size
from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Job
from cl_ray.learning.datasets import Checked
from cl_ray.learning.jobs import FitRouter, Reference, ScoreExpert
from cl_ray.learning.parents import ExpertPlan, Parent, nearest_domain
from cl_ray.learning.steps import Identity, Plan, Step, is_available, is_gone, source_of
from cl_ray.models.base import STATISTICS, ExpertKind, PoolingKind, TrainSpec
from cl_ray.models.kinds import kind_for, kind_of
from cl_ray.store import Network, Version

_NOT_SETTINGS: dict = {"data": True, "labels": True, "base_data": True, "adopt": True, "expert": {"weights"}}


def read_domain(plan: Plan, name: str) -> Step:
    """The step lacks only its expert's job, which depends on the other domains of the command."""
    if plan.extend:
        return _read_extension(plan, name)
    domain = plan.config.domain(name)
    kind = kind_for(domain, plan.manifest.task, plan.precedent(name))
    domain = kind.with_defaults(domain)
    data = None if is_gone(domain.data) else plan.checked(domain, labels_optional=bool(domain.adopt))
    weights, given = kind.given_weights(domain), None
    if weights and is_available(weights):
        given = kind.read_weights(domain, data.dataset.classes if data else None, plan.stored_bases(), plan.objects)

    settings = domain.model_dump(mode="json", exclude=_NOT_SETTINGS)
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

    train, validation = _splits(data, kind)
    step = _with_data(plan, step, domain, data, train, validation)
    if domain.adopt and given:
        return _adopting(plan, step, given, validation if data.dataset.task else None)
    _require_two_classes(data)
    base = given or kind.choose_base(domain, plan.stored_bases(), plan.objects)
    if base and isinstance(kind, PoolingKind):  # So that the next domain need not build it again.
        plan.new_bases.append(base)
    spec = TrainSpec(
        train, validation, data.report.frame_size, domain.expert, domain.train, base, _base_data(plan, domain)
    )
    return replace(step, expert=ExpertPlan(name, kind, spec), trained_on=data.ids(train))


def _read_extension(plan: Plan, name: str) -> Step:
    domain, live = plan.config.domain(name), plan.to_extend(name, "domain")
    network = live.networks[0]
    if not (kind := kind_of(network)).extendable or live.settings.get("adopted", True):
        raise ConfigError(
            f"{name}'s expert is a whole network or an adopted model, and would forget its earlier frames. "
            "Leave out --extend, and give all of its frames."
        )
    if STATISTICS not in live.attachments:
        raise ConfigError(
            f"{name} is from a release that kept nothing of its frames. Leave out --extend, and give all of them."
        )
    domain, data = kind.with_defaults(domain), plan.checked(domain)
    learned = plan.store.trained_on(live) or set()
    train, validation = _splits(data, kind, learned)
    if not train or data.report.fingerprint in live.inputs.values():
        return Step(name, "domain", "these frames are already learned", known=live)

    frame_size = data.report.frame_size
    if isinstance(kind, PoolingKind):
        further = tuple(label for label in train.classes if index_of(label, network.classes) is None)
        train = replace(train, classes=network.classes + further)
        frame_size = fit_size(frame_size, network.preprocessing["long_side"])
    step = Step(name, "domain", f"extended by {len(train)} frames", identity=Identity.extending(live, data))
    step = _with_data(plan, step, domain, data, train, validation, live)
    spec = TrainSpec(train, validation, frame_size, domain.expert, domain.train, network.base, _base_data(plan, domain))
    expert = ExpertPlan(name, kind, replace(spec, extends=live.attachments[STATISTICS]))
    return replace(step, expert=expert, parent=Parent.stored(live), trained_on=learned | data.ids(train))


def _splits(data: Checked, kind: ExpertKind, learned: Container[int] = ()) -> tuple[Split, Split]:
    train, validation = data.split(isinstance(kind, PoolingKind), learned)
    return Split.of(data.dataset, train), Split.of(data.dataset, validation)


def _with_data(
    plan: Plan,
    step: Step,
    domain: Domain,
    data: Checked,
    train: Split,
    validation: Split,
    extended: Version | None = None,
) -> Step:
    frames = [each.image for each in (train.examples if len(train) > 1 or extended else data.samples)]
    work = FitRouter(plan.manifest.router, frames, plan.config.router, extended.router_part if extended else None)
    return replace(
        step,
        source=extended.source if extended and not data.dataset.val else source_of(domain),
        frames=frames,
        left_out=data.left_out,
        reference=_reference(plan, step.name, data, train, validation),
        jobs={"router": Job.of(f"{step.name} router", work, step.job_inputs)},
    )


def _reference(plan: Plan, name: str, data: Checked, train: Split, validation: Split) -> Reference | None:
    """The domain's live version or, for a new one, the expert that has been answering for its frames."""
    live = plan.live("domain")
    if not (live and validation and data.dataset.task):
        return None
    nearest = name if name in live else nearest_domain(train, plan.live_parents(), plan.manifest.router, plan.objects)
    version = live[nearest]
    if (trained_on := plan.store.trained_on(version)) is not None:
        validation = data.unseen(validation, trained_on)
    elif nearest == name and not data.dataset.val and version.inputs.get("data") != data.report.fingerprint:
        return None  # It kept no record, and the frames that are held out now may be ones that it trained on.
    return Reference(nearest, version.networks[0], nearest == name, validation)


def _require_two_classes(data: Checked) -> None:
    labelled = [name for name, count in data.report.counts.get("train", {}).items() if count]
    if data.dataset.task == "segmentation" and len(labelled) < 2:
        found = f"hold nothing but {labelled[0]}" if labelled else "are blank"
        raise DataError(
            f"The training masks of {redact(data.dataset.location)} {found}, so there is nothing to tell apart. "
            "Check the export, and classes and ignore."
        )


def _base_data(plan: Plan, domain: Domain) -> Split | None:
    if not domain.base_data:
        return None
    dataset = plan.checked(DataSpec(data=domain.base_data)).dataset
    return Split.of(dataset, dataset.val + dataset.test or dataset.train)


def _adopting(plan: Plan, step: Step, network: Network, validation: Split | None) -> Step:
    step = replace(step, as_parent=Parent.finished(f"{step.name}@{step.version_id}", network))
    if not validation:
        return replace(step, networks=(network,))
    job = Job.of(f"{step.name} scoring", ScoreExpert(network, validation, step.reference), step.job_inputs)
    return replace(step, jobs={**step.jobs, "expert": job})
