"""Sorting a dataset's labels into those that a specialist learns and those that measure forgetting."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cl_ray.config import DataSpec, NewClass
from cl_ray.core.errors import DataError, redact
from cl_ray.core.names import index_of, name_key
from cl_ray.data import hold_out
from cl_ray.data.examples import Split
from cl_ray.learning.datasets import HELD_OUT_SHARE, Checked
from cl_ray.learning.steps import Plan
from cl_ray.models.yolo.architecture import first_layer
from cl_ray.models.yolo.specialists.choice import choose_method
from cl_ray.models.yolo.specialists.spec import Extended, SpecialistSpec
from cl_ray.store import Network


def specialist_spec(
    plan: Plan, name: str, new: NewClass, data: Checked | None, base: Network, extended: Extended | None = None
) -> SpecialistSpec:
    """Only a class that is `extended` can do without `data`."""
    if new.specialist.depth != "auto":
        first_layer(base, new.specialist.depth)  # Or only the worker would refuse it.
    classes = extended.network.classes if extended else ()
    train = held = reported = Split(classes, ())
    old = None
    if data:
        dataset = data.dataset
        own_name = classes[0] if len(classes) == 1 else name
        aliases = {dataset.classes[0]: own_name} if len(dataset.classes) == 1 and len(classes) < 2 else {}
        others = [version.networks[0] for other, version in plan.live("class").items() if other != name]
        known = [label for network in (base, *others) for label in network.classes]
        classes = _extended_labels(data, aliases, classes) if extended else _new_labels(data, aliases, known)
        parts = *hold_out(data.samples, HELD_OUT_SHARE), data.without_copies(dataset.val + dataset.test)
        train, held, reported = (replace(Split.of(dataset, part), classes=classes, aliases=aliases) for part in parts)
        old = None if aliases else _known_to(base, Split.of(dataset, parts[2] or parts[1]))
    if new.base_data:
        labelled = plan.checked(DataSpec(data=new.base_data)).dataset
        if not (old := _known_to(base, Split.of(labelled, labelled.val + labelled.test or labelled.train))):
            raise DataError(f"{redact(new.base_data)} labels none of the base's classes, so shows no forgetting.")
    spec = SpecialistSpec(train, held, reported, base, new.specialist, new.train, new.negatives, old, extended=extended)
    return replace(spec, method=choose_method(spec, plan.objects))


def _extended_labels(data: Checked, aliases: Mapping[str, str], classes: tuple[str, ...]) -> tuple[str, ...]:
    boxes = data.report.counts.get("train", {})
    if all(index_of(aliases.get(own, own), classes) is None for own, count in boxes.items() if count):
        raise DataError(f"{redact(data.dataset.location)} has no box of {', '.join(classes)} in a training split.")
    return classes


def _new_labels(data: Checked, aliases: Mapping[str, str], known: Iterable[str]) -> tuple[str, ...]:
    where, taken = redact(data.dataset.location), {name_key(label) for label in known}
    labels = {own: aliases.get(own, own) for own in data.dataset.classes}
    if not (new := {own: label for own, label in labels.items() if name_key(label) not in taken}):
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
    """The split with those of its classes that the base has. None if there are none."""
    shared = [base.classes[own] for label in split.classes if (own := index_of(label, base.classes)) is not None]
    return replace(split, classes=tuple(dict.fromkeys(shared))) if shared else None
