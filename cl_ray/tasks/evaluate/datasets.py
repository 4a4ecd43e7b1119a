"""Which frames are scored under each name, and how their labels are read."""

import functools
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from cl_ray.config import DataOptions, DataSpec, merge, parse_overrides, validate
from cl_ray.core.errors import ConfigError, DataError, redact
from cl_ray.core.names import index_of
from cl_ray.data import Sample
from cl_ray.data.classes import background_of
from cl_ray.data.examples import Split
from cl_ray.inference.model import Model
from cl_ray.io import files
from cl_ray.learning.datasets import Checked, checked
from cl_ray.learning.requests import applicable_names, inherited_data_options, own_classes
from cl_ray.learning.steps import is_gone
from cl_ray.metrics.segmentation import ANYTHING_ELSE
from cl_ray.store import Version

Location = str | os.PathLike[str]
_LAYOUT = ("format", "select")
_REASONS = {"trained_on": "that the store trained on", "copies": "copied from the training split"}


class NothingToScore(DataError):
    pass


@dataclass
class ScoredData:
    splits: dict[str, Split] = field(default_factory=dict)
    left_out: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each name, how many frames are not scored, by the reason."""
    missing: list[str] = field(default_factory=list)
    """The store's names that are not scored at all."""
    notes: list[str] = field(default_factory=list)


def named(data: Mapping[str, Location] | Iterable[Location] | Location) -> dict[str, str]:
    """Data without a name goes by its folder's."""
    if isinstance(data, Mapping):
        return {name: files.locate(location) for name, location in data.items()}
    locations: dict[str, str] = {}
    for item in (os.fspath(each) for each in ([data] if isinstance(data, str | os.PathLike) else data)):
        name, equals, location = item.partition("=")
        if not equals or "/" in name or os.path.exists(item):
            name, location = posixpath.basename(redact(files.locate(item))), item
        if name in locations:
            raise DataError(f"Two datasets go by {name}. Name them apart, as NAME=DATA.")
        locations[name] = files.locate(location)
        if name in (*DataOptions.model_fields, "labels") and not files.exists(locations[name]):
            raise ConfigError(f"{item} is read as NAME=DATA. For the option, write --set {item}.")
    return locations


@files.listing_once()
def choose_test_sets(models: Sequence[Model], given: Mapping[str, str], options: Mapping[str, Any]) -> ScoredData:
    """The frames that none of the `models` trained on. The last one's records say how data is read."""
    model, chosen = models[-1], ScoredData()
    versions = model.domains | model.new_classes
    history = TrainingHistory(models)

    @functools.cache
    def check(spec: str) -> Checked:
        return checked(DataSpec.model_validate_json(spec), model.task, labels_optional=not given)

    for name, location in (given or {n: v.source["data"] for n, v in versions.items() if v.source}).items():
        try:
            # A location that was recorded without its credentials no longer leads to the data.
            if not given and ("***" in location or is_gone(location)):
                raise NothingToScore(f"Its data is gone. Give some as {name}=DATA.")
            own = {**parse_overrides((), options), "data": location}
            data = _read(versions.get(name), model.manifest.defaults, own, lambda spec: check(spec.model_dump_json()))
            if not data.dataset.task:
                raise NothingToScore(f"Its data has no labels. Give some as {name}=DATA.")
            chosen.splits[name], chosen.left_out[name] = _test_set(name, data, history)
        except NothingToScore as reason:
            if given:
                raise DataError(f"{name} cannot be scored. {reason}") from None
            chosen.missing.append(name)
            chosen.notes.append(f"{name} is left out. {reason}")
        for kind, count in chosen.left_out.get(name, {}).items():
            if count:
                chosen.notes.append(f"{name}: left out {count:,} frame{'s' * (count != 1)} {_REASONS[kind]}.")
    if not chosen.splits:
        raise DataError(" ".join([f"{model.store} has no data to be scored on.", *chosen.notes]))
    return chosen


def _read(
    version: Version | None, defaults: dict[str, Any], given: dict[str, Any], check: Callable[[DataSpec], Checked]
) -> Checked:
    """A copy of a version's data is read as that was. Other data takes those of its options that apply."""
    recorded = version.source if version and version.source else defaults
    if recorded.get("data") == given["data"]:
        return check(validate(DataSpec, merge(recorded, given)))
    recorded = {key: value for key, value in recorded.items() if key in DataOptions.model_fields}
    if version:
        with suppress(DataError):
            data = check(validate(DataSpec, merge(recorded, given)))
            names_the_same = "classes" not in recorded and data.dataset.classes == version.networks[0].classes
            if names_the_same or data.report.fingerprint == version.inputs.get("data"):
                return data
    try:
        return check(validate(DataSpec, merge(_applicable(recorded, given), given)))
    except DataError as error:
        # A domain that was learned from a labelling tool's export is often scored on data like the store's other.
        with suppress(DataError):
            usual = {key: value for key, value in defaults.items() if key in DataOptions.model_fields}
            return check(validate(DataSpec, merge(_applicable(usual, given), given)))
        raise error


def _applicable(recorded: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Of the options recorded for one dataset, those that mean the same in another."""
    layout = {key: value for key, value in recorded.items() if key in _LAYOUT}
    layout = layout if layout and own_classes(layout | given) is not None else {}
    options = inherited_data_options({k: v for k, v in recorded.items() if k not in _LAYOUT}, layout | given) | layout
    return options | applicable_names(recorded, layout | given)


class TrainingHistory:
    """What some models' versions trained on."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.versions: list[Version] = []
        self.frame_ids: set[int] = set()
        self.unrecorded: list[Version] = []
        """Versions from before a store recorded their frames. They held frames out by position."""
        for model in reversed(models):
            for version in (model.domains | model.new_classes).values():
                self.versions.append(version)
                if (ids := model.store.trained_on(version)) is not None:
                    self.frame_ids |= ids
                elif version.source:
                    self.unrecorded.append(version)

    def unseen(self, data: Checked, samples: Iterable[Sample]) -> list[Sample]:
        return [sample for sample in samples if data.report.frame_ids[sample.image] not in self.frame_ids]

    def unrecorded_learners(self, data: Checked) -> list[Version]:
        """Other options change a dataset's fingerprint, but not its place."""
        fingerprint, location = data.report.fingerprint, data.dataset.location
        return [v for v in self.unrecorded if v.inputs.get("data") == fingerprint or v.source["data"] == location]


def _test_set(name: str, data: Checked, history: TrainingHistory) -> tuple[Split, dict[str, int]]:
    dataset = data.dataset
    own = [version for version in history.versions if version.name == name]
    learners = [version for version in history.versions if version.inputs.get("data") == data.report.fingerprint]
    as_class = next((version for version in own or learners if version.kind == "class"), None)

    samples: list[Sample] = []
    copies = 0
    for reserved in [dataset.val + dataset.test] if as_class else [dataset.val, dataset.test]:
        if not samples:
            samples = data.without_copies(reserved)
            copies += len(reserved) - len(samples)
    if not samples:
        samples = _of_the_training_split(name, data, history)
        if history.unseen(data, samples) == dataset.train:
            copies = 0  # Their originals are scored.
    if not (unseen := history.unseen(data, samples)):
        raise NothingToScore(
            f"The store trained on every frame of {redact(dataset.location)}. Give other frames as {name}=DATA."
        )

    split = Split.of(dataset, unseen)
    known = [label for version in history.versions for label in version.networks[0].classes]
    split = _of_added_class(split, as_class) if as_class else _without_unpainted(split, known)
    return split, {"trained_on": len(samples) - len(unseen), "copies": copies}


def _of_added_class(split: Split, version: Version) -> Split:
    """Data that labels one class goes by the store's name for it. In masks, all else counts against it."""
    labels, theirs = version.networks[0].classes, split.classes
    if not split.has_masks:
        is_single = len(labels) == len(theirs) == 1
        return replace(split, classes=labels, aliases={theirs[0]: labels[0]}) if is_single else split
    if (index := index_of(labels[0], theirs)) is None:
        if len(theirs) != 2:
            raise NothingToScore(
                f"Its masks label {', '.join(theirs)}. Choose one: --set rename={{THEIRS: {labels[0]}}}."
            )
        index = 0 if theirs[1] == background_of(theirs) else 1
    aliases = dict.fromkeys(theirs, ANYTHING_ELSE) | {theirs[index]: labels[0]}
    return replace(split, classes=(ANYTHING_ELSE, labels[0]), aliases=aliases)


def _without_unpainted(split: Split, known: Sequence[str]) -> Split:
    """Labelling tools call the pixels that nobody painted `background`, which is no class unless the store has it."""
    if not split.has_masks or background_of(known):
        return split
    return replace(split, classes=tuple(label for label in split.classes if label != background_of(split.classes)))


def _of_the_training_split(name: str, data: Checked, history: TrainingHistory) -> list[Sample]:
    """All of it or, if it was learned from as it stands, the held-out frames: those keep clear of neighbours."""
    train, unrecorded = data.dataset.train, history.unrecorded_learners(data)
    if len(train) < 2 or not (unrecorded or len(history.unseen(data, train)) < len(train)):
        return train
    rest, held_out = data.split()
    for version in unrecorded:
        count = version.jobs.get("router", {}).get("frames")
        if version.inputs.get("data") != data.report.fingerprint and count != len(rest):
            raise NothingToScore(
                f"{redact(data.dataset.location)} has changed, and {version.name} is from a release that did not "
                f"record which frames it trained on. Give other frames as {name}=DATA, or learn it again."
            )
    return held_out if unrecorded or (held_out and not history.unseen(data, rest)) else train
