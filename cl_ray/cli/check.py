"""cl-ray check."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cl_ray.cli.console import Json, err, out, print_json, print_table
from cl_ray.core.errors import ConfigError

if TYPE_CHECKING:
    from cl_ray.data import Dataset, Report

_EXAMPLES = 3


def check(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A folder, zip file, data.yaml, JSON file or URI.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as task=detection or ignore=[255].")
    ] = None,
    as_json: Json = False,
    sheet: Annotated[Path | None, typer.Option(metavar="FILE", help="Save frames with their labels drawn.")] = None,
) -> None:
    """Count a dataset's images and labels, and list everything that is wrong with it."""
    from cl_ray.config import parse_overrides, validate
    from cl_ray.config.data import CheckSpec
    from cl_ray.data import NoLabels, Problem, check_dataset, open_dataset
    from cl_ray.io import files

    if sheet and sheet.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise ConfigError(f"--sheet {sheet} should end in .png or .jpg.")
    spec = validate(CheckSpec, parse_overrides(overrides or (), {"data": data}))
    with files.listing_once():
        try:
            dataset = open_dataset(spec, spec.task, unnamed=True)
        except NoLabels as error:
            if spec.task:
                raise
            dataset = open_dataset(spec, labelled=False)
            if error.unread:
                dataset.problems.append(Problem(error.unread, str(error)))
            elif spec.format != "images":
                err.print(f"{error} Checking the images alone.")
    report = check_dataset(dataset)

    if as_json:
        print_json(report.to_json())
    else:
        _print_counts(dataset, report)
    _print_problems(report)
    if sheet:
        _save_sheet(dataset, sheet)
    if report.errors:
        raise typer.Exit(1)


def _print_counts(dataset: "Dataset", report: "Report") -> None:
    sizes = [f"{width}x{height} ({count:,})" for (width, height), count in report.sizes.most_common(_EXAMPLES)]
    sizes += [f"and {len(report.sizes) - _EXAMPLES:,} more"] * (len(report.sizes) > _EXAMPLES)
    out.print(f"Format: {report.format}, {f'for {report.task}' if report.task else 'without labels'}")
    out.print(f"Sizes: {', '.join(sizes) or 'none'}")
    rows = {"images": list(report.images.values())}
    unit = "boxes" if report.task == "detection" else "pixels"
    for name in report.classes:
        heading = f"{unit} of {name}" if dataset.classes else f"pixels of value {name}"
        rows[heading] = [counts[name] for counts in report.counts.values()]
    cells = [[heading, *(f"{count:,}" for count in (*counts, sum(counts)))] for heading, counts in rows.items()]
    print_table(["", *report.images, "all"], cells)
    if report.task and not dataset.classes:
        out.print("To train, name these values in order with classes, and list the unlabelled ones in ignore.")


def _print_problems(report: "Report") -> None:
    from cl_ray.data.report import error_messages

    for reason, locations in report.files_left_out.items():
        if reason not in report.warnings:
            err.print(f"Left out: {reason} ({len(locations):,}), such as {locations[0]}")
    for kind, count in report.warnings.items():
        err.print(f"Warning: {kind} ({count:,})", style="yellow")
        for problem in [problem for problem in report.problems if problem.kind == kind][:_EXAMPLES]:
            err.print(f"  {problem.message}")
        if count > _EXAMPLES:
            err.print("  --json lists them all.")
    for message in error_messages(report.problems):
        err.print(f"Error: {message}", style="red")
    errors = len(report.errors)
    err.print(f"{errors:,} error{'s' * (errors > 1)}." if errors else "No errors.")


def _save_sheet(dataset: "Dataset", path: Path) -> None:
    from PIL import Image

    from cl_ray.data.sheets import dataset_sheet
    from cl_ray.io.files import explained

    with explained(str(path), "written"):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(dataset_sheet(dataset)).save(path)
    err.print(f"Saved {path}")
