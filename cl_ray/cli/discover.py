"""discover."""

import dataclasses
import posixpath
from typing import Annotated, Any

import typer

import cl_ray
from cl_ray.cli.console import Json, StoreArgument, err, out, print_json, print_table
from cl_ray.cli.predict import Out, counted
from cl_ray.cli.sample import Prelabel, print_omissions

LISTED_RANGES = 2


def discover(
    store: StoreArgument,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A video, or a folder, zip file or URI of footage.")],
    folder: Out,
    prelabel: Prelabel = None,
    most: Annotated[
        int | None, typer.Option(metavar="N", help="Frames to label for each group. Default: 5, or 50 for detection.")
    ] = None,
    every: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Look at one frame of a video in this many. Default: about 3,600 in all."),
    ] = None,
    address: Annotated[str | None, typer.Option(help="Run on this Ray cluster.")] = None,
    ray: Annotated[bool | None, typer.Option(help="Default: Ray for large inputs only.", show_default=False)] = None,
    as_json: Json = False,
) -> None:
    """Find new conditions in unlabelled footage, and choose frames of each to label."""
    with err.status("Looking at the footage"):
        found = cl_ray.discover(
            store, source, out=folder, most=most, every=every, prelabel=prelabel, address=address, ray=ray
        )
    print_omissions(found)
    if as_json:
        return print_json(dataclasses.asdict(found) | {"known": found.known})
    print_discovery(found)
    out.print(f"See {found.page}")
    if found.next_steps:
        how_to_label, command = found.next_steps
        export = ", and the tool's export in place of LABELLED" * ("LABELLED" in command)
        out.print(f"\n{how_to_label}\nThen learn it, with your own name for group-1{export}:\n  {command}")
    return None


def print_discovery(found: Any) -> None:
    if found.groups:
        timed = any(group.ranges for group in found.groups)
        columns = ("new condition", "frames", "nearest domain", "to label", *["when"] * timed)
        rows = ((g.name, g.frames, g.nearest, len(g.to_label), *[_when(g.ranges)] * timed) for g in found.groups)
        print_table(columns, rows)
    conditions = counted(len(found.groups), "new condition") if found.groups else "No new condition"
    strays = f", and {found.strays:,} unknown but in no group" if found.strays else ""
    out.print(f"{conditions} in {found.frames:,} frames. {found.known:,} are known{strays}.")


def _when(ranges: list[Any]) -> str | None:
    from cl_ray.tasks.reports.times import clock

    longest = sorted(ranges, key=lambda each: each.start - each.end)[:LISTED_RANGES]
    longest = [each for each in longest if each.end > each.start] or longest  # Not the odd frame.
    listed = [f"{posixpath.basename(r.source)} {clock(r.start)}-{clock(r.end)}" for r in ranges if r in longest]
    more = f" and {len(ranges) - len(listed):,} more" * (len(ranges) > len(listed))
    return ", ".join(listed) + more or None
