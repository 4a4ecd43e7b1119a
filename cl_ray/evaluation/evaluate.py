"""Scoring a store as it is used: through its router."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from cl_ray import files
from cl_ray.comparison.report.store import StorePage
from cl_ray.config import DataSpec, merge, parse_overrides, validate
from cl_ray.errors import ConfigError, DataError
from cl_ray.evaluation.metrics import HEADLINE
from cl_ray.evaluation.scoring import ALL_DETECTIONS, Tally, chunks
from cl_ray.inference.model import Model
from cl_ray.learning.datasets import checked
from cl_ray.learning.requests import inherited_data_options
from cl_ray.learning.steps import is_gone
from cl_ray.results import Route
from cl_ray.store import StoreLocation
from cl_ray.training.lesson import Split

Location = str | os.PathLike[str]


def evaluate(
    store: StoreLocation | Model,
    data: Mapping[str, Location] | Iterable[Location] | Location = (),
    *,
    report: Location | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score labelled data, named after its domain or class or not; by default, the data that each was learned from.

    `options` say how to read it, where that differs from what the store recorded. `report` is an HTML file to write.
    """
    if report and files.exists(files.locate(report)) and not files.is_file(files.locate(report)):
        raise ConfigError(f"report: {files.redact(os.fspath(report))} is a folder. Give a file, such as report.html.")
    model = store if isinstance(store, Model) else Model(store)
    versions = model.domains | model.new_classes
    sources, missing = _named(data), []
    if not sources:
        recorded = {name: version.source["data"] for name, version in versions.items() if version.source}
        missing = [name for name, location in recorded.items() if is_gone(location)]
        sources = {name: location for name, location in recorded.items() if name not in missing}
    splits = {name: _split(model, name, location, options, bool(data)) for name, location in sources.items()}
    missing += [name for name, split in splits.items() if not split]
    if not any(splits.values()):
        raise DataError(f"The data that {model.store} learned from is gone or has no labels. Give some, as NAME=DATA.")

    labelled = {name: split for name, split in splits.items() if split}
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
    routed, given = Tally(split), Tally(split)
    chosen, unknown = Counter(dict.fromkeys(model.domains, 0)), 0
    for indices, frames in chunks(split):
        for index, frame, p in zip(indices, frames, model.predict(frames, confidence=ALL_DETECTIONS), strict=True):
            chosen[p.domain] += 1
            unknown += p.unknown
            routed.add(truth := routed.truth(index), p.answer, p.classes)
            if page:
                page.watch(name, truth, p)
            if name in model.domains:
                own = p if p.domain == name else model.answer([frame], [Route(name)], ALL_DETECTIONS)[0]
                given.add(truth, own.answer, own.classes)
    score = {**routed.result(), "unknown": 100 * unknown / len(split), "routed_to": dict(chosen)}
    if name in model.domains:
        score |= {f"{key}_given": value for key, value in given.result().items() if key != "frames"}
        score["routing_accuracy"] = 100 * chosen[name] / len(split)
    return score


def _named(data: Mapping[str, Location] | Iterable[Location] | Location) -> dict[str, str]:
    """Data without a name goes by its folder's."""
    if isinstance(data, Mapping):
        return {name: files.locate(location) for name, location in data.items()}
    named: dict[str, str] = {}
    for item in (os.fspath(each) for each in ([data] if isinstance(data, str | os.PathLike) else data)):
        name, equals, location = item.partition("=")
        if not equals or "/" in name or files.exists(files.locate(item)):
            name, location = posixpath.basename(files.locate(item)), item
        if name in named:
            raise DataError(f"Two datasets go by {name}. Name them apart, as NAME=DATA.")
        named[name] = files.locate(location)
    return named


def _split(model: Model, name: str, location: str, options: dict[str, Any], required: bool) -> Split | None:
    version = (model.domains | model.new_classes).get(name)
    given = {**parse_overrides((), options), "data": location}
    recorded = version.source if version and version.source else model.manifest.defaults
    if recorded.get("data") != location:
        recorded = inherited_data_options({k: v for k, v in recorded.items() if k not in ("format", "select")}, given)
    data = checked(validate(DataSpec, merge(recorded, given)), model.task, labels_optional=not required)
    dataset = data.dataset
    if not dataset.task:
        return None
    learners = [
        v for v in (model.domains | model.new_classes).values() if v.inputs.get("data") == data.report.fingerprint
    ]
    as_class = next((v for v in (version, *learners) if v and v.kind == "class"), None)
    samples = dataset.val + dataset.test if as_class else dataset.val or dataset.test
    # Of data that was learned from, only the frames that were held out count.
    split = Split.of(dataset, samples or (data.split()[1] if learners else dataset.train))
    if as_class and len(labels := as_class.networks[0].classes) == 1 == len(dataset.classes):
        return replace(split, classes=labels, aliases={dataset.classes[0]: labels[0]})
    return split
