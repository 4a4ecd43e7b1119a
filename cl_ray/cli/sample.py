"""sample."""

from typing import Annotated, Any

import typer

import cl_ray
from cl_ray.cli.console import Json, err, out, print_json
from cl_ray.cli.predict import Every, Out, Seconds, Source, counted

LISTED_ERRORS = 5
Prelabel = Annotated[
    str | None, typer.Option(metavar="cvat|label-studio", help="Add the store's own masks or boxes, to be corrected.")
]


def sample(
    source: Source,
    folder: Out,
    store: Annotated[
        str | None, typer.Option("--store", metavar="STORE", help="Helps to choose, and serves the next two options.")
    ] = None,
    unknown: Annotated[bool, typer.Option("--unknown", help="Only frames unlike every known domain.")] = False,
    prelabel: Prelabel = None,
    most: Annotated[int, typer.Option(metavar="N", help="Write at most this many.")] = 200,
    every: Every = 0,
    seconds: Seconds = None,
    as_json: Json = False,
) -> None:
    """Turn footage into distinct frames to label."""
    with err.status("Sampling"):
        found = cl_ray.sample(
            source, out=folder, store=store, unknown=unknown, prelabel=prelabel, most=most, every=every, seconds=seconds
        )
    print_omissions(found)
    if as_json:
        return print_json(vars(found))
    written = counted(len(found.frames), f"distinct{' unknown' * unknown} frame")
    out.print(f"{written} of {found.seen:,}: {folder}")
    return out.print(found.instructions) if found.instructions else None


def print_omissions(found: Any) -> None:
    for reason, count in found.left_out.items():
        err.print(f"Left out {count:,} {reason}.")
    for error in found.errors[:LISTED_ERRORS]:
        err.print(error)
    if len(found.errors) > LISTED_ERRORS:
        err.print(f"{counted(len(found.errors), 'file')} could not be read. --json lists them all.")
