"""What a comparison learns and what it scores, read and checked by the product's own planner."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cl_ray.config import Config, DataOptions, DataSpec, Domain, RouterSettings, merge, validate
from cl_ray.core.errors import ConfigError, DataError, choices, redact
from cl_ray.core.names import index_of
from cl_ray.data.examples import Split
from cl_ray.learning.classes import BASE_DOMAIN
from cl_ray.learning.datasets import checked
from cl_ray.learning.parents import ExpertPlan
from cl_ray.learning.planning import make_plan, task_of
from cl_ray.learning.steps import Plan
from cl_ray.models.base import ExpertKind
from cl_ray.models.kinds import kind_for
from cl_ray.models.yolo.specialists.spec import SpecialistSpec

Role = Literal["domain", "class", "base", "unseen"]


@dataclass(frozen=True)
class Target:
    split: Split
    key: str
    """Changes with the contents."""
    role: Role


@dataclass(frozen=True)
class Experiment:
    plan: Plan
    """What `train` would do in an empty store. Nothing of it is published."""
    of: Literal["domains", "classes"]
    domains: dict[str, ExpertPlan] = field(default_factory=dict)
    classes: dict[str, SpecialistSpec] = field(default_factory=dict)
    """One of the two is empty, and the other is in the order of learning."""
    targets: dict[str, Target] = field(default_factory=dict)
    old: Target | None = None
    """Training data of the base's classes."""

    @property
    def kind(self) -> ExpertKind:
        """Of the experts. A baseline for classes is a detector of the default kind."""
        return next(iter(self.domains.values())).kind if self.domains else kind_for(Domain(data="."), "detection")


def open_experiment(config: Config, work: str) -> Experiment:
    """`work` takes the place of the config's store."""
    has_specialists = bool(config.new_classes) and task_of(config) == "detection"
    of = config.compare.of or ("classes" if has_specialists else "domains")
    if of == "classes" and config.new_classes and not has_specialists:
        raise ConfigError("Only a detector's new classes can be compared. Set compare.of=domains.")
    _check(config, of)
    # Only what is compared is planned. Classes need no router, and autoencoders need no download.
    router = RouterSettings(kind="statistics" if of == "domains" else "autoencoder", steps=config.router.steps)
    classes = {name: new.model_copy(update={"base_data": None}) for name, new in config.new_classes.items()}
    subjects: dict[str, Any] = {"new_classes": {}} if of == "domains" else {"domains": {}, "new_classes": classes}
    plan = make_plan(config.model_copy(update={"store": work, "router": router, **subjects}))
    if of == "domains":
        experts = {name: expert for name in config.domains if (expert := plan.steps[name].expert)}
        experiment = Experiment(plan, of, domains=experts)
        scored = {name: expert.spec.validation for name, expert in experts.items()}
    else:
        specs = {name: plan.steps[name].specialists[0] for name in config.new_classes}
        experiment = _with_base_data(Experiment(plan, of, classes=specs), config)
        scored = {name: spec.reported for name, spec in specs.items()}
    for name, split in scored.items():
        if not split:
            raise DataError(f"{name} has no validation frames, so no method could be scored on it.")
        experiment.targets[name] = Target(split, plan.steps[name].identity.inputs["data"], plan.steps[name].kind)
    shared = config.model_dump(include=set(DataOptions.model_fields), exclude_unset=True) if of == "domains" else {}
    for name, spec in config.compare.unseen.items():
        data = checked(validate(DataSpec, merge(shared, spec.model_dump(exclude_unset=True))), plan.manifest.task)
        split = Split.of(data.dataset, data.dataset.val or data.dataset.test or data.dataset.train)
        experiment.targets[name] = Target(split, data.report.fingerprint, "unseen")
    return experiment


def _check(config: Config, of: str) -> None:
    names = list(config.domains if of == "domains" else config.new_classes)
    if len(names) < (2 if of == "domains" else 1):
        raise ConfigError("There is nothing to compare: the config needs two domains or more, or new_classes.")
    for name in config.compare.unseen.keys() & {*names, BASE_DOMAIN}:
        raise ConfigError(f"compare.unseen: {name} also names something that is learned. Choose another name.")
    if of == "classes":
        return
    for name in config.compare.replay.keys() - names:
        raise ConfigError(f"compare.replay: {name} is no domain. {choices(name, names)}")
    for index, name in enumerate(names):
        domain = config.domain(name)
        if domain.adopt:
            raise ConfigError(f"{name} adopts a finished model, but a comparison trains every expert. Remove adopt.")
        if domain.expert != config.domain(names[0]).expert:
            raise ConfigError(
                f"{name} and {names[0]} differ in `expert`, but baselines share one network. Set it once."
            )
        if domain.init in names[index:]:
            raise ConfigError(f"{name} starts from {domain.init}, which does not come before it. Reorder the domains.")


def _with_base_data(experiment: Experiment, config: Config) -> Experiment:
    """The base's classes: what baselines may train on, and the other frames, on which forgetting is measured."""
    name, first = next(iter(experiment.classes.items()))
    if len({spec.base.preprocessing["long_side"] for spec in experiment.classes.values()}) > 1:
        raise ConfigError("The new classes differ in train.image_size, but baselines share one network. Set it once.")
    old_data = config.compare.old_data
    base_data = next((new.base_data for new in config.new_classes.values() if new.base_data), old_data)
    known = first.base.classes
    if not base_data and first.base_data:
        experiment.targets[BASE_DOMAIN] = Target(
            first.base_data, experiment.plan.steps[name].identity.inputs["data"], "base"
        )
    for location in dict.fromkeys(filter(None, (old_data, base_data))):
        data = checked(DataSpec(data=location), "detection")
        aliases = {label: known[i] for label in data.dataset.classes if (i := index_of(label, known)) is not None}
        if not aliases:
            raise DataError(f"{redact(location)} labels none of the base's classes.")
        train, scored = data.dataset.train, data.dataset.val + data.dataset.test
        if not (train and scored):
            # One split has to serve both ends, and no frame may serve both.
            both = train or scored
            train, scored = (both[::2], both[1::2]) if location == old_data == base_data else (both, both)
        learned, measured = (
            Target(
                Split(tuple(dict.fromkeys(aliases.values())), Split.of(data.dataset, samples).examples, aliases),
                f"{data.report.fingerprint} {len(samples)}",
                "base",
            )
            for samples in (train, scored)
        )
        if location == old_data:
            experiment = replace(experiment, old=learned)
        if location == base_data:
            experiment.targets[BASE_DOMAIN] = measured
    return experiment
