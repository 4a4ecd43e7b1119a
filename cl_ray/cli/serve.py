"""Putting a store behind the HTTP API."""

from typing import Annotated

import typer

import cl_ray
from cl_ray.cli.console import Overrides, err


def serve(
    store: Annotated[str, typer.Argument(metavar="STORE", help="A folder, a URI, STORE@REVISION, or a config file.")],
    overrides: Overrides = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. Others need CL_RAY_API_KEY.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8000. 0 takes a free one.")] = None,
    save_unknown: Annotated[str | None, typer.Option(metavar="DIR", help="Keep a sample of unknown frames.")] = None,
) -> None:
    """Serve a store over HTTP, and follow its changes. Settings are such as max_replicas=4."""
    options = {"host": host, "port": port, "save_unknown": save_unknown}
    cl_ray.serve(store, *overrides or (), say=err.print, **{k: v for k, v in options.items() if v is not None})
