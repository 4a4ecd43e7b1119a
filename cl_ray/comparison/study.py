"""What a comparison learns and what it scores, read and checked by the product's own planner."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cl_ray import files
from cl_ray.config import Config, DataOptions, DataSpec, RouterSettings, merge, validate
from cl_ray.errors import ConfigError, DataError, choices
from cl_ray.learning.classes import BASE_DOMAIN
from cl_ray.learning.datasets import checked
from cl_ray.learning.planning import make_plan
from cl_ray.learning.steps import Plan
from cl_ray.training.lesson import Split

Role = Literal["domain", "class", "base", "unseen"]


@dataclass(frozen=True)
class Labelled:
    split: Split
    key: str
    """Changes with the contents."""
    role: Role


@dataclass(frozen=True)
class Study:
    plan: Plan
    """What `train` would do in an empty store. Nothing of it is published."""
    of: Literal["domains", "classes"]
    lessons: dict[str, Any]
    """In the order of learning: a Lesson for each domain, or a ClassLesson for each class."""
    targets: dict[str, Labelled] = field(default_factory=dict)
    old: Labelled | None = None
    """Training data of the base's classes."""

    @property
    def kind(self) -> str:
        """Of the experts."""
        return "branch" if self.of == "classes" else self.plan.jobs[-1].arguments["kind"]


def open_study(config: Config, work: str) -> Study:
    """`work` takes the place of the config's store."""
    of = config.compare.of or ("classes" if config.new_classes else "domains")
    _check(config, of)
    # Only what is compared is planned. Classes need no router, and autoencoders need no download.
    router = RouterSettings(kind="statistics" if of == "domains" else "autoencoder", steps=config.router.steps)
    classes = {name: new.model_copy(update={"base_data": None}) for name, new in config.new_classes.items()}
    subjects: dict[str, Any] = {"new_classes": {}} if of == "domains" else {"domains": {}, "new_classes": classes}
    plan = make_plan(config.model_copy(update={"store": work, "router": router, **subjects}))
    names, role = (config.domains, "expert") if of == "domains" else (config.new_classes, "specialist")
    study = Study(plan, of, {name: plan.steps[name].jobs[role].arguments["lesson"] for name in names})

    if of == "classes":
        study = _with_base_data(study, config)
    for name, lesson in study.lessons.items():
        split = lesson.validation if of == "domains" else lesson.reported
        if not split:
            raise DataError(f"{name} has no validation frames, so no method could be scored on it.")
        study.targets[name] = Labelled(split, plan.steps[name].identity.inputs["data"], plan.steps[name].kind)
    shared = config.model_dump(include=set(DataOptions.model_fields), exclude_unset=True) if of == "domains" else {}
    for name, spec in config.compare.unseen.items():
        data = checked(validate(DataSpec, merge(shared, spec.model_dump(exclude_unset=True))), plan.manifest.task)
        split = Split.of(data.dataset, data.dataset.val or data.dataset.test or data.dataset.train)
        study.targets[name] = Labelled(split, data.report.fingerprint, "unseen")
    return study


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


def _with_base_data(study: Study, config: Config) -> Study:
    """The base's classes: what baselines may train on, and the other frames, on which forgetting is measured."""
    name, first = next(iter(study.lessons.items()))
    if len({lesson.base.preprocessing["long_side"] for lesson in study.lessons.values()}) > 1:
        raise ConfigError("The new classes differ in train.image_size, but baselines share one network. Set it once.")
    old_data = config.compare.old_data
    base_data = next((new.base_data for new in config.new_classes.values() if new.base_data), old_data)
    known = {label.casefold(): label for label in first.base.classes}
    if not base_data and first.base_data:
        study.targets[BASE_DOMAIN] = Labelled(first.base_data, study.plan.steps[name].identity.inputs["data"], "base")
    for location in dict.fromkeys(filter(None, (old_data, base_data))):
        data = checked(DataSpec(data=location), "detection")
        aliases = {label: known[label.casefold()] for label in data.dataset.classes if label.casefold() in known}
        if not aliases:
            raise DataError(f"{files.redact(location)} labels none of the base's classes.")
        train, scored = data.dataset.train, data.dataset.val + data.dataset.test
        if not (train and scored):
            # One split has to serve both ends, and no frame may serve both.
            both = train or scored
            train, scored = (both[::2], both[1::2]) if location == old_data == base_data else (both, both)
        learned, measured = (
            Labelled(
                Split(tuple(dict.fromkeys(aliases.values())), Split.of(data.dataset, samples).examples, aliases),
                f"{data.report.fingerprint} {len(samples)}",
                "base",
            )
            for samples in (train, scored)
        )
        if location == old_data:
            study = replace(study, old=learned)
        if location == base_data:
            study.targets[BASE_DOMAIN] = measured
    return study
