"""predict."""

from typing import Annotated, Any

import typer

import cl_ray
from cl_ray.cli.console import Json, StoreArgument, err, out, print_json, print_table

Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="An image, a video, a folder, a zip file, a URI or a stream's URL.")
]
Out = Annotated[str, typer.Option("--out", metavar="DIR", help="A folder or URI.")]
Every = Annotated[float, typer.Option(metavar="SECONDS", help="Take one frame of a video in this many seconds.")]
Seconds = Annotated[float | None, typer.Option(metavar="N", help="Stop each video or stream after this long.")]


def predict(
    store: StoreArgument,
    source: Source,
    folder: Out,
    pictures: Annotated[bool, typer.Option("--pictures", help="Draw each image's answer on it.")] = False,
    coco: Annotated[bool, typer.Option("--coco", help="Also write the boxes as COCO JSON.")] = False,
    video: Annotated[bool, typer.Option(help="Write an annotated copy of each video.")] = True,
    track: Annotated[bool, typer.Option("--track", help="Give each object in a video an id.")] = False,
    tracker: Annotated[str, typer.Option(help="bytetrack, botsort or ocsort.")] = "bytetrack",
    every: Every = 0,
    seconds: Seconds = None,
    domain: Annotated[str | None, typer.Option(help="Use this expert, and skip the router.")] = None,
    confidence: Annotated[float | None, typer.Option(help="Replaces the detectors' own thresholds.")] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--classes", "--class", metavar="NAMES", help="Keep only these boxes, as in car,bus."),
    ] = None,
    staged: Annotated[str | None, typer.Option(metavar="NAME", help="Answer as after `promote NAME`.")] = None,
    backend: Annotated[str, typer.Option(help="auto, torch, openvino, onnxruntime or onnxruntime-int8.")] = "auto",
    precision: Annotated[str, typer.Option(help="auto or fp32.")] = "auto",
    address: Annotated[str | None, typer.Option(help="Run on this Ray cluster.")] = None,
    ray: Annotated[bool | None, typer.Option(help="Default: Ray for large inputs only.", show_default=False)] = None,
    gpus: Annotated[float | None, typer.Option(min=0, help="For each Ray worker. Default: an equal share.")] = None,
    as_json: Json = False,
) -> None:
    """Predict images, videos or a stream into a Parquet table. A rerun does only what is left."""
    options: dict[str, Any] = {"pictures": pictures, "video": video, "track": track, "tracker": tracker}
    options |= {"every": every, "seconds": seconds, "domain": domain, "confidence": confidence, "precision": precision}
    names = [name.strip() for each in classes for name in each.split(",") if name.strip()] if classes else None
    options |= {"classes": names, "staged": staged, "backend": backend}
    summary = cl_ray.predict(store, source, out=folder, coco=coco, address=address, ray=ray, gpus=gpus, **options)
    if summary.errors:
        err.print(f"{counted(summary.errors, 'file')} failed: see the error column. The first: {summary.first_error}")
    for reason, count in summary.left_out.items():
        err.print(f"Left out: {reason} ({count:,}).")
    if as_json:
        return print_json(vars(summary))
    print_table(("domain", "frames"), sorted(summary.domains.items()))
    reused = f"; {summary.reused:,} of {counted(summary.files, 'file')} done already" if summary.reused else ""
    return out.print(f"{counted(summary.frames, 'frame')}, {summary.unknown:,} unknown{reused}: {summary.table}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
