"""train, add-domain and add-class."""

import dataclasses
import os
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

import cl_ray
from cl_ray.cli.console import Address, Json, Overrides, StoreArgument, out, print_json, print_table
from cl_ray.cli.detection_notes import detection_notes

Name = Annotated[str, typer.Argument(metavar="NAME")]
Data = Annotated[str, typer.Argument(metavar="DATA", help="A dataset's folder or URI.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be learned, and why.")]
Stage = Annotated[bool, typer.Option("--stage", help="Keep the result out of service until `promote`.")]
Extend = Annotated[bool, typer.Option("--extend", help="Add to what the name has learned, without its earlier data.")]
Base = Annotated[str | None, typer.Option(metavar="WEIGHTS", help="The YOLO. Default: the store's, or yolo11n.pt.")]
BaseData = Annotated[str | None, typer.Option(metavar="DATA", help="Labelled data, to measure forgetting.")]
Force = Annotated[bool, typer.Option("--force", help="Publish even what would stay staged, or was rolled back.")]


def train(
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file.")],
    overrides: Overrides = None,
    address: Address = None,
    dry_run: DryRun = False,
    stage: Stage = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Learn what is new or changed in a config, and skip the rest."""
    flags: dict[str, Any] = {"address": address, "dry_run": dry_run, "stage": stage, "force": force}
    _report(lambda: cl_ray.train(config, *overrides or (), **flags), as_json)


def add_domain(
    store: StoreArgument,
    name: Name,
    data: Data,
    overrides: Overrides = None,
    expert: Annotated[
        str | None, typer.Option(metavar="WEIGHTS", help="Adopt this model; fit only the router.")
    ] = None,
    base: Base = None,
    base_data: BaseData = None,
    extend: Extend = False,
    address: Address = None,
    dry_run: DryRun = False,
    stage: Stage = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Learn a driving condition from its own data alone."""
    flags: dict[str, Any] = {"address": address, "dry_run": dry_run, "stage": stage, "force": force}
    flags |= {"expert": expert, "base": base, "base_data": base_data, "extend": extend}
    _report(lambda: [cl_ray.add_domain(store, name, data, *overrides or (), **flags)], as_json)


def add_class(
    store: StoreArgument,
    name: Name,
    data: Annotated[str | None, typer.Argument(metavar="[DATA]", help="A dataset's folder or URI.")] = None,
    overrides: Overrides = None,
    base: Base = None,
    negatives: Annotated[str | None, typer.Option(metavar="SOURCE", help="Ordinary frames or video.")] = None,
    base_data: BaseData = None,
    extend: Extend = False,
    address: Address = None,
    dry_run: DryRun = False,
    stage: Stage = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Add a class, from data that labels that class."""
    flags: dict[str, Any] = {"address": address, "dry_run": dry_run, "stage": stage, "force": force}
    if data and re.match(r"[\w.]+=", data) and not os.path.exists(data):  # DATA was left out, and this is a setting.
        overrides = [data, *(overrides or ())]
        data = None
    flags |= {"base": base, "negatives": negatives, "base_data": base_data, "extend": extend}
    _report(lambda: [cl_ray.add_class(store, name, data, *overrides or (), **flags)], as_json)


def _report(learn: Callable[[], list[Any]], as_json: bool) -> None:
    outcomes = []
    try:
        outcomes = learn()
    except cl_ray.LearningFailed as failure:
        outcomes = [
            dataclasses.replace(o, reason="") if o.status == "failed" and not as_json else o for o in failure.outcomes
        ]
        raise
    finally:
        if outcomes and as_json:
            print_json({"outcomes": [dataclasses.asdict(outcome) for outcome in outcomes]})
        elif outcomes:
            print_outcomes(outcomes)


def print_outcomes(outcomes: list[Any]) -> None:
    rows = [(o.name, o.status, o.version, o.parent, describe_score(o.metrics), o.reason) for o in outcomes]
    print_table(("name", "status", "version", "started from", "score", "why"), rows)
    for outcome in outcomes:
        if outcome.status in ("published", "staged"):
            metrics = outcome.metrics
            for line in [
                *_score_notes(outcome),
                *detection_notes(metrics),
                *_pooling_notes(metrics),
                *_routing_notes(metrics),
            ]:
                out.print(f"{outcome.name}: {line}")
        if outcome.status == "staged":
            store, name = shlex.quote(outcome.store), shlex.quote(outcome.name)
            out.print(f"{outcome.name} is not in service. To compare it: cl-ray evaluate {store} --staged {name}")
            out.print(f"To publish it: cl-ray promote {store} {name}")


def describe_score(metrics: dict[str, Any]) -> str | None:
    names = {"miou": "IoU" if len(metrics.get("iou", ())) == 1 else "mIoU", "map50": "mAP50", "map": "mAP50-95"}
    return ", ".join(f"{label} {metrics[key]:.1f}" for key, label in names.items() if key in metrics) or None


def _score_notes(outcome: Any) -> Iterator[str]:
    metrics = outcome.metrics
    for reason, count in metrics.get("left_out", {}).items():
        yield f"left out: {reason} ({count:,})."
    if change := metrics.get("change"):
        metric = "mIoU" if "miou" in metrics else "mAP50-95"
        earlier = "its earlier version" if change["from"] == outcome.name else f"{change['from']}'s expert"
        yield (
            f"{metric} went from {change['before']:.1f} with {earlier} to {change['after']:.1f}, "
            f"on {change['frames']} frames that neither trained on."
        )
    elif change := metrics.get("cross_validated"):
        parent = outcome.parent.partition("@")[0]
        earlier = "its earlier version" if parent == outcome.name else f"{parent}'s expert"
        yield (
            f"mIoU went from {change['before']:.1f} with {earlier} to about {change['after']:.1f}. "
            f"That is cross-validated on its {change['frames']} frames, which were too few to hold any out."
        )
    elif outcome.kind == "class" and not metrics.keys() - {"left_out"}:
        yield "it has no score, since its frames were too few to hold any out. Give it a validation split for one."


def _pooling_notes(metrics: dict[str, Any]) -> Iterator[str]:
    if borrowed := metrics.get("borrowed"):
        yield f"its frames show next to no {', '.join(borrowed)}, so it learned that from the other domains."
    for other, classes in metrics.get("disputed", {}).items():
        yield f"{other} seems to label {', '.join(classes)} differently, so it did not count for those classes."


def _routing_notes(metrics: dict[str, Any]) -> Iterator[str]:
    if (drift := metrics.get("drift", {})) is None:
        yield "autoencoders cannot tell, without the earlier images, how many frames change expert."
    for name, counts in (drift or {}).items():
        if counts["changed"]:
            cost = f", which costs {name} about {max(0, counts['loss']):.1f} points" if "loss" in counts else ""
            yield f"{counts['changed']} of {name}'s {counts['frames']} held-out frames now go to another expert{cost}."
