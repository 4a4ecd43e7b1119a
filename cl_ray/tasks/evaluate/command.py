"""`evaluate`: which models are scored, and the result."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from statistics import fmean
from typing import Any

from cl_ray.core.errors import ConfigError
from cl_ray.graphs.runtimes import Backend
from cl_ray.inference.model import Model
from cl_ray.io import files
from cl_ray.metrics import HEADLINE
from cl_ray.store import Manifest, Store, StoreLocation
from cl_ray.tasks.evaluate.datasets import Location, choose_test_sets, named
from cl_ray.tasks.evaluate.page import write_evaluation
from cl_ray.tasks.evaluate.plain_yolo import is_checkpoint, plain_yolo
from cl_ray.tasks.evaluate.scoring import Scores, compare_scores, score_models


def evaluate(
    store: StoreLocation | Model,
    data: Mapping[str, Location] | Iterable[Location] | Location = (),
    *,
    staged: str | None = None,
    baseline: Location | None = None,
    image_size: int | None = None,
    report: Location | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a store on labelled data. Frames that it trained on are left out.

    Args:
        store: The store's folder or URI, a loaded model, or a YOLO checkpoint to score as it is.
        data: Datasets, by the name of their domain or class or not. Default: the data that each was learned from.
        staged: Score the store as it would be after this name is promoted, and compare it with the live one.
            Naming data after a domain or class that is only staged does the same.
        baseline: A YOLO checkpoint to compare the store with.
        image_size: The long side at which a YOLO checkpoint sees frames. Default for a `baseline`: the store's.
        report: An HTML file to write, with tables and sample frames.
        **options: How to read the data, where that differs from what the store recorded, such as `ignore=[255]`.

    Returns:
        The mean `miou` or `map`, the scores of each of the `domains` and `classes`, where frames were routed, and
        `notes` on what was left out. A comparison adds the `live` or `baseline` scores, and the `changes` from them.

    Example:
        >>> result = cl_ray.evaluate("runs/roads", {"night": "data/night-test"}, staged="night")
        >>> result["domains"]["night"]["miou"], result["changes"]["night"]["interval"]
    """
    if report and files.exists(files.locate(report)) and not files.is_file(files.locate(report)):
        raise ConfigError(f"report: {report} is a folder. Give a file, such as report.html.")
    given = named(data)
    with ExitStack() as cleanup:
        if isinstance(store, Model) or not is_checkpoint(store):
            if image_size and not baseline:
                raise ConfigError("--image-size is for a YOLO checkpoint. A store keeps the size that it learned with.")
            models, staged = _of_store(store, staged, given)
            model = next(iter(models.values()))
            title = f"{model.store.location}, revision {model.manifest.revision}"
        elif staged or not given:
            raise ConfigError(f"{store} is a checkpoint, not a store. It takes data to score on, and no --staged.")
        else:
            model, title = cleanup.enter_context(plain_yolo(store, image_size)), files.locate(store)
            models = {"live": model}

        if baseline:
            if staged:
                raise ConfigError(f"The staged {staged} is compared with the live store, so leave out --baseline.")
            if model.task != "detection":
                raise ConfigError(f"--baseline takes a detector, and {model.store} is a segmentation store.")
            size = image_size or next(iter(model.domains.values())).networks[0].root.preprocessing.get("long_side")
            models = {"baseline": cleanup.enter_context(plain_yolo(baseline, size)), **models}

        test_sets = choose_test_sets(list(models.values()), given, options)
        scored = {name: score_models(models, name, split) for name, split in test_sets.splits.items()}
        *others, subject = models
        notes = test_sets.notes + _staged_notes(models[subject], given)
        result = _summary(models[subject], {name: scores[subject] for name, scores in scored.items()})
        result |= {"staged": staged, "missing": test_sets.missing, "left_out": test_sets.left_out, "notes": notes}
        for other in others:
            result[other] = _summary(models[subject], {name: scores[other] for name, scores in scored.items()})
            result["changes"] = {name: compare_scores(*scores.values()) for name, scores in scored.items()}
        if report:
            write_evaluation(files.locate(report), title, result, scored)
        return result


def _of_store(
    store: StoreLocation | Model, staged: str | None, names: Iterable[str]
) -> tuple[dict[str, Model], str | None]:
    """The live model if there is one, then any staged one, and the name that is staged in it."""
    opened = store.store if isinstance(store, Model) else Store(store)
    manifest = store.manifest if isinstance(store, Model) else opened.manifest()
    revision = f"{opened.location}@{manifest.revision}"
    if staged:
        opened.as_if_promoted(manifest, staged)  # Refuses a wrong name before any network is loaded.
    # Data named after a version that waits for `promote` would otherwise pass the other experts' score for its own.
    waiting = {name for name in _staged(manifest, names) if not manifest.entries[name].live}
    if len(judged := waiting | ({staged} if staged else set())) > 1:
        raise ConfigError(f"{' and '.join(sorted(judged))} are staged. Judge one at a time.")
    staged = next(iter(judged), None)
    if staged and not opened.live(manifest, "domain"):
        return {"staged": Model(revision, staged=staged)}, staged
    live = store if isinstance(store, Model) else Model(store)
    if not staged:
        return {"live": live}, None
    backend: Backend = "auto" if live.runtime else "torch"
    promoted = Model(revision, live.hardware.precision, device=live.hardware.name, staged=staged, backend=backend)
    return {"live": live, "staged": promoted}, staged


def _staged(manifest: Manifest, names: Iterable[str]) -> list[str]:
    return [name for name in names if name in manifest.entries and manifest.entries[name].staged]


def _staged_notes(model: Model, given: Mapping[str, str]) -> list[str]:
    names = _staged(model.manifest, given or model.manifest.entries)
    return [f"{name} has a staged version, which is not scored here. To judge it: --staged {name}" for name in names]


def _summary(model: Model, scored: Mapping[str, Scores]) -> dict[str, Any]:
    """`model` says which names are domains and classes, so that two summaries average over the same ones."""
    scores = {name: each.result for name, each in scored.items()}
    averaged = [score for name, score in scores.items() if name in model.domains] or list(scores.values())
    keys = (HEADLINE[model.task], "map50", f"{HEADLINE[model.task]}_given", "routing_accuracy", "unknown")
    return {
        "task": model.task,
        "revision": model.manifest.revision,
        **{key: fmean(score[key] for score in averaged) for key in keys if all(key in score for score in averaged)},
        "domains": {name: score for name, score in scores.items() if name not in model.new_classes},
        "classes": {name: score for name, score in scores.items() if name in model.new_classes},
        "confusion": {name: score["routed_to"] for name, score in scores.items()},
    }
