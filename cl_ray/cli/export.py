"""export."""

from typing import Annotated

import typer

import cl_ray
from cl_ray.cli import console


def export(
    store: console.StoreArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="A folder or URI. An earlier export there is replaced.")],
    as_json: console.Json = False,
) -> None:
    """Write the router and the experts as ONNX, with a runner that needs no torch."""
    with console.err.status("Exporting"):
        index = cl_ray.export(store, out)
    if as_json:
        console.print_json(index)
        return
    rows = [(name, expert["version"], len(expert["classes"])) for name, expert in index["domains"].items()]
    console.print_table(("domain", "version", "classes"), rows)
    console.out.print(f"Exported revision {index['revision']} to {out}. To try it there: python -m runner IMAGE")
