"""Scoring a store as it is used: through its router."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from cl_ray.config import DataOptions, DataSpec, merge, parse_overrides, validate
from cl_ray.core.errors import ConfigError, DataError, redact
from cl_ray.core.results import Prediction
from cl_ray.data.examples import Split
from cl_ray.inference.model import Model
from cl_ray.io import files
from cl_ray.learning.datasets import Checked, checked
from cl_ray.learning.requests import inherited_data_options
from cl_ray.learning.steps import is_gone
from cl_ray.metrics import HEADLINE
from cl_ray.models.scoring import ALL_DETECTIONS, Tally, predict_split
from cl_ray.store import StoreLocation, Version
from cl_ray.tasks.reports.store import StorePage

Location = str | os.PathLike[str]


def evaluate(
    store: StoreLocation | Model,
    data: Mapping[str, Location] | Iterable[Location] | Location = (),
    *,
    report: Location | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a store on labelled data, through its router and with the domain given.

    Args:
        store: The store's folder or URI, or a loaded model.
        data: Datasets, by the name of their domain or class or not. Default: the data that each was learned from.
        report: An HTML file to write, with tables and sample frames.
        **options: How to read the data, where that differs from what the store recorded, such as `ignore=[255]`.

    Returns:
        The mean `miou` or `map`, the scores of each of the `domains` and `classes`, and where frames were routed.

    Example:
        >>> cl_ray.evaluate("runs/roads", {"night": "data/night-test"})["domains"]["night"]["miou"]
    """
    if report and files.exists(files.locate(report)) and not files.is_file(files.locate(report)):
        raise ConfigError(f"report: {report} is a folder. Give a file, such as report.html.")
    model = store if isinstance(store, Model) else Model(store)
    labelled, missing = _splits(model, _named(data), options)
    page = StorePage(model, labelled) if report else None
    scores = {name: score_routed(model, name, split, page) for name, split in labelled.items()}
    if report and page:
        page.write(files.locate(report), scores, missing)
    known = [score for name, score in scores.items() if name in model.domains]
    keys = (HEADLINE[model.task], "map50", f"{HEADLINE[model.task]}_given", "routing_accuracy", "unknown")
    averaged = known or list(scores.values())
    return {
        "task": model.task,
        "revision": model.manifest.revision,
        **{key: fmean(score[key] for score in averaged) for key in keys if key in averaged[0]},
        "domains": {name: score for name, score in scores.items() if name not in model.new_classes},
        "classes": {name: score for name, score in scores.items() if name in model.new_classes},
        "confusion": {name: score["routed_to"] for name, score in scores.items()},
        "missing": missing,
    }


def score_routed(model: Model, name: str, split: Split, page: StorePage | None = None) -> dict[str, Any]:
    """If `name` is a domain, also with the domain given."""

    def predict(frames: list[np.ndarray]) -> list[tuple[Prediction, Prediction]]:
        """Each frame's answer as routed, and from `name`'s own expert."""
        pairs = []
        for frame, chosen in zip(frames, model.predict(frames, confidence=ALL_DETECTIONS), strict=True):
            went_elsewhere = name in model.domains and chosen.domain != name
            own = model.predict(frame, domain=name, confidence=ALL_DETECTIONS) if went_elsewhere else chosen
            pairs.append((chosen, own))
        return pairs

    routed, given = Tally(split, list(model.domains)), Tally(split)
    for _, truth, (chosen, own) in predict_split(split, predict):
        routed.add(truth, chosen.answer, chosen.classes, chosen)
        if name in model.domains:
            given.add(truth, own.answer, own.classes)
        if page:
            page.watch(name, truth, chosen)
    score = routed.result()
    if name in model.domains:
        score |= {f"{key}_given": value for key, value in given.result().items() if key != "frames"}
        score["routing_accuracy"] = 100 * score["routed_to"][name] / len(split)
    return score


def _named(data: Mapping[str, Location] | Iterable[Location] | Location) -> dict[str, str]:
    """Data without a name goes by its folder's."""
    if isinstance(data, Mapping):
        return {name: files.locate(location) for name, location in data.items()}
    named: dict[str, str] = {}
    for item in (os.fspath(each) for each in ([data] if isinstance(data, str | os.PathLike) else data)):
        name, equals, location = item.partition("=")
        if not equals or "/" in name or os.path.exists(item):
            name, location = posixpath.basename(redact(files.locate(item))), item
        if name in named:
            raise DataError(f"Two datasets go by {name}. Name them apart, as NAME=DATA.")
        named[name] = files.locate(location)
        if name in DataOptions.model_fields and not files.exists(named[name]):
            raise ConfigError(f"{item} is read as NAME=DATA. For the option, write --set {item}.")
    return named


@files.listing_once()
def _splits(model: Model, given: dict[str, str], options: dict[str, Any]) -> tuple[dict[str, Split], list[str]]:
    """The frames to score under each name, and the names whose recorded data is gone or has no labels."""
    versions = model.domains | model.new_classes
    sources = given or {name: version.source["data"] for name, version in versions.items() if version.source}
    # A location that was recorded without its credentials no longer leads to the data.
    present = given or {name: place for name, place in sources.items() if not ("***" in place or is_gone(place))}
    checks: dict[str, Checked] = {}
    splits = {}
    for name, location in present.items():
        spec = _spec(model, versions.get(name), location, options)
        if (key := spec.model_dump_json()) not in checks:
            checks[key] = checked(spec, model.task, labels_optional=not given)
        if checks[key].dataset.task:
            splits[name] = _split(versions, name, checks[key])
    if not splits:
        raise DataError(f"The data that {model.store} learned from is gone or has no labels. Give some, as NAME=DATA.")
    return splits, [name for name in sources if name not in splits]


def _spec(model: Model, version: Version | None, location: str, options: dict[str, Any]) -> DataSpec:
    given = {**parse_overrides((), options), "data": location}
    recorded = version.source if version and version.source else model.manifest.defaults
    if recorded.get("data") != location:
        recorded = inherited_data_options({k: v for k, v in recorded.items() if k not in ("format", "select")}, given)
    return validate(DataSpec, merge(recorded, given))


def _split(versions: dict[str, Version], name: str, data: Checked) -> Split:
    dataset = data.dataset
    learners = [v for v in versions.values() if v.inputs.get("data") == data.report.fingerprint]
    as_class = next((v for v in (versions.get(name), *learners) if v and v.kind == "class"), None)
    samples = dataset.val + dataset.test if as_class else dataset.val or dataset.test
    # Of data that was learned from, only held-out frames count. Other options change its fingerprint, not its place.
    is_learned = learners or any(v.source.get("data") == dataset.location for v in versions.values())
    split = Split.of(dataset, samples or (data.split()[1] if is_learned else dataset.train))
    if as_class and len(labels := as_class.networks[0].classes) == 1 == len(dataset.classes):
        return replace(split, classes=labels, aliases={dataset.classes[0]: labels[0]})
    return split
