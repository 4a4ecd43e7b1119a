"""Sorting a dataset's labels into those that a specialist learns and those that measure forgetting."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cl_ray.config import DataSpec, NewClass
from cl_ray.core.errors import DataError, redact
from cl_ray.data import Sample, hold_out
from cl_ray.data.examples import Split
from cl_ray.learning.datasets import HELD_OUT_SHARE, Checked
from cl_ray.learning.steps import Plan
from cl_ray.models.yolo.architecture import first_layer
from cl_ray.models.yolo.specialists.spec import SpecialistSpec
from cl_ray.store import Network


def specialist_spec(plan: Plan, name: str, new: NewClass, data: Checked, base: Network) -> SpecialistSpec:
    if new.specialist.depth != "auto":
        first_layer(base, new.specialist.depth)  # Or only the worker would refuse it.
    dataset = data.dataset
    aliases = {dataset.classes[0]: name} if len(dataset.classes) == 1 else {}
    others = [version.networks[0] for other, version in plan.live("class").items() if other != name]
    classes = _new_labels(data, aliases, [label for network in (base, *others) for label in network.classes])

    def split(samples: list[Sample]) -> Split:
        return replace(Split.of(dataset, samples), classes=classes, aliases=aliases)

    rest, held = hold_out(data.samples, HELD_OUT_SHARE)
    reported = dataset.val + dataset.test
    old = None if aliases else _known_to(base, Split.of(dataset, reported or held))
    if new.base_data:
        labelled = plan.checked(DataSpec(data=new.base_data)).dataset
        if not (old := _known_to(base, Split.of(labelled, labelled.val + labelled.test or labelled.train))):
            raise DataError(f"{redact(new.base_data)} labels none of the base's classes, so shows no forgetting.")
    return SpecialistSpec(
        split(rest), split(held), split(reported), base, new.specialist, new.train, new.negatives, old
    )


def _new_labels(data: Checked, aliases: Mapping[str, str], known: Iterable[str]) -> tuple[str, ...]:
    where, taken = redact(data.dataset.location), {label.casefold() for label in known}
    labels = {own: aliases.get(own, own) for own in data.dataset.classes}
    if not (new := {own: label for own, label in labels.items() if label.casefold() not in taken}):
        shown = ", ".join([*list(labels.values())[:6], *["..."] * (len(labels) > 6)])
        raise DataError(
            f"{where} has nothing new in it: the detector already knows {shown}. "
            "To adapt known classes to new footage, use add-domain."
        )
    boxes = data.report.counts.get("train", {})
    if not (learnable := tuple(label for own, label in new.items() if boxes.get(own))):
        raise DataError(f"{where} has no box of {', '.join(new)} in a training split.")
    return learnable


def _known_to(base: Network, split: Split) -> Split | None:
    """The split under the base's own names, which may differ in case. None if they share no class."""
    theirs = {label.casefold(): label for label in base.classes}
    shared = {label: theirs[label.casefold()] for label in split.classes if label.casefold() in theirs}
    return replace(split, classes=tuple(dict.fromkeys(shared.values())), aliases=shared) if shared else None
