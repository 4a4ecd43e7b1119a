"""evaluate."""

from typing import Annotated, Any

import typer

import cl_ray
from cl_ray.cli.console import Json, StoreArgument, err, print_json, print_table

COLUMNS = {
    "frames": "frames",
    "miou": "mIoU routed",
    "miou_given": "mIoU given",
    "map50": "mAP50",
    "map": "mAP50-95",
    "map_given": "mAP50-95 given",
    "routing_accuracy": "routing %",
    "unknown": "unknown %",
}


def evaluate(
    store: StoreArgument,
    data: Annotated[
        list[str] | None, typer.Argument(metavar="[[NAME=]DATA]...", help="Default: the data that was learned from.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A data option, such as ignore=[255].")
    ] = None,
    page: Annotated[str | None, typer.Option("--report", metavar="FILE", help="Also write an HTML report.")] = None,
    as_json: Json = False,
) -> None:
    """Score a store through its router, and with the domain given."""
    from cl_ray.config import DataOptions, parse_overrides, validate

    options = parse_overrides(settings or ())
    validate(DataOptions, options)
    with err.status("Scoring"):
        report = cl_ray.evaluate(store, data or (), report=page, **options)
    for name in report["missing"]:
        err.print(f"{name} is left out: its data is gone or has no labels. Give some as {name}=DATA.")
    if as_json:
        return print_json(report)
    print_scores(report)
    scores = report["domains"] | report["classes"]
    by_class = {name: score.get("iou", score.get("ap")) for name, score in scores.items()}
    classes = dict.fromkeys(label for column in by_class.values() for label in column)
    rows = [(label, *(column.get(label) for column in by_class.values())) for label in classes]
    print_table(
        ("class", *scores), rows, "IoU, as routed" if report["task"] == "segmentation" else "AP50-95, as routed"
    )
    experts = next(iter(report["confusion"].values()))
    return print_table(
        ("frames of", *experts), ((n, *row.values()) for n, row in report["confusion"].items()), "Routed to"
    )


def print_scores(report: dict[str, Any], title: str | None = None) -> None:
    scores = report["domains"] | report["classes"]
    keys = [key for key in COLUMNS if any(key in score for score in scores.values())]
    rows = [(name, *map(score.get, keys)) for name, score in scores.items()]
    if len(report["domains"]) > 1:
        rows.append(("mean", *map(report.get, keys)))
    print_table(("", *(COLUMNS[key] for key in keys)), rows, title)
