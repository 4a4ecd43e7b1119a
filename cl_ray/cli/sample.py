"""sample."""

from typing import Annotated

import typer

import cl_ray
from cl_ray.cli.console import Json, err, out, print_json
from cl_ray.cli.predict import Every, Out, Seconds, Source, counted


def sample(
    source: Source,
    folder: Out,
    store: Annotated[str | None, typer.Option("--store", metavar="STORE", help="The store for --unknown.")] = None,
    unknown: Annotated[bool, typer.Option("--unknown", help="Only frames unlike every known domain.")] = False,
    most: Annotated[int, typer.Option(metavar="N", help="Write at most this many.")] = 200,
    every: Every = 0,
    seconds: Seconds = None,
    as_json: Json = False,
) -> None:
    """Turn footage into distinct frames to label."""
    with err.status("Sampling"):
        found = cl_ray.sample(source, out=folder, store=store, unknown=unknown, most=most, every=every, seconds=seconds)
    for error in found.errors:
        err.print(error)
    if as_json:
        return print_json(vars(found))
    written = counted(len(found.frames), f"distinct{' unknown' * unknown} frame")
    return out.print(f"{written} of {found.seen:,}: {folder}")
