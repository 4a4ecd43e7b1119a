"""evaluate."""

from typing import Annotated, Any

import typer

import cl_ray
from cl_ray.cli.console import Json, err, out, print_json, print_table

COLUMNS = {
    "frames": "frames",
    "miou": "mIoU",
    "miou_given": "mIoU, own expert",
    "map50": "mAP50",
    "map": "mAP50-95",
    "map_given": "mAP50-95, own expert",
    "routing_accuracy": "% sent to own expert",
    "unknown": "% unknown",
}
LEGEND = (
    "Scores are percentages, with the router choosing each frame's expert as it does in service.\n"
    '"Own expert" is the domain\'s own answering every frame. An unknown frame is unlike every domain.'
)


def evaluate(
    store: Annotated[str, typer.Argument(metavar="STORE", help="A folder or URI, or a YOLO checkpoint.")],
    data: Annotated[
        list[str] | None, typer.Argument(metavar="[[NAME=]DATA]...", help="Default: the data that was learned from.")
    ] = None,
    staged: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare the store after `promote NAME` with the live one.")
    ] = None,
    baseline: Annotated[str | None, typer.Option(metavar="WEIGHTS", help="Compare with a YOLO checkpoint.")] = None,
    image_size: Annotated[int | None, typer.Option(metavar="PIXELS", help="A YOLO checkpoint's long side.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A data option, such as ignore=[255].")
    ] = None,
    page: Annotated[str | None, typer.Option("--report", metavar="FILE", help="Also write an HTML report.")] = None,
    as_json: Json = False,
) -> None:
    """Score a store on labelled frames that it has not learned from."""
    from cl_ray.config import DataSpec, parse_overrides, validate

    options = parse_overrides(settings or ())
    if "data" in options:
        raise cl_ray.ClRayError("--set takes options. Give the data after the store, as NAME=DATA.")
    validate(DataSpec, {**options, "data": "."})
    with err.status("Scoring"):
        result = cl_ray.evaluate(
            store, data or (), staged=staged, baseline=baseline, image_size=image_size, report=page, **options
        )
    for note in result["notes"]:
        err.print(note)
    if as_json:
        return print_json(result)
    if "changes" in result:
        print_changes(result)
    else:
        print_scores(result)
        _print_classes(result)
    _print_alarms(result)
    experts = next(iter(result["confusion"].values()))
    if len(experts) > 1:
        rows = ((name, *counts.values()) for name, counts in result["confusion"].items())
        print_table(("frames of", *experts), rows, "Frames sent to each expert")
    if "changes" not in result and "routing_accuracy" in result:
        out.print(LEGEND)
    return None


def print_scores(result: dict[str, Any], title: str | None = None) -> None:
    scores = _scores(result)
    keys = [key for key in COLUMNS if any(key in score for score in scores.values())]
    rows = [(name, *map(score.get, keys)) for name, score in scores.items()]
    if len(result["domains"]) > 1:
        rows.append(("mean", *map(result.get, keys)))
    print_table(("", *(COLUMNS[key] for key in keys)), rows, title)


def print_changes(result: dict[str, Any]) -> None:
    from cl_ray.metrics.intervals import verdict

    def cells(change: dict[str, Any]) -> tuple[Any, ...]:
        interval = change["interval"] and "{:+z.1f} to {:+z.1f}".format(*change["interval"])
        return change["before"], change["after"], f"{change['change']:+z.1f}", interval, verdict(change["interval"])

    metric = "mIoU" if result["task"] == "segmentation" else "mAP50-95"
    columns = (*(("live", "staged") if result["staged"] else ("baseline", "store")), "change", "95% interval", "")
    changes, scores = result["changes"], _scores(result)
    rows = [(name, scores[name]["frames"], *cells(change)) for name, change in changes.items()]
    print_table(("", "frames", *columns), rows, f"{metric} on the same frames")
    for name, change in changes.items():
        if any(each["change"] for each in change["classes"].values()):
            by_class = [(label, *cells(each)) for label, each in change["classes"].items()]
            print_table(("class", *columns), by_class, f"{name}: {metric[1:]} by class")


def _print_classes(result: dict[str, Any]) -> None:
    from cl_ray.metrics import per_class

    by_class = {name: per_class(score) for name, score in _scores(result).items()}
    labels = dict.fromkeys(label for column in by_class.values() for label in column)
    rows = [(label, *(column.get(label) for column in by_class.values())) for label in labels]
    print_table(("class", *by_class), rows, f"{'IoU' if result['task'] == 'segmentation' else 'AP50-95'} by class")


def _print_alarms(result: dict[str, Any]) -> None:
    rows = [
        (label, name, f"{counts['frames']:,} of {score['frames']:,}", counts["boxes"])
        for name, score in _scores(result).items()
        for label, counts in score.get("alarms", {}).items()
    ]
    if rows:
        print_table(("new class", "data", "frames", "boxes"), rows, "Alarms in data without the class")


def _scores(result: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return result["domains"] | result["classes"]
