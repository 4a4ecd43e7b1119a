"""doctor."""

import dataclasses
from typing import Annotated

import typer

import cl_ray
from cl_ray.cli.console import Address, Json, out, print_json, print_table
from cl_ray.core.errors import ClRayError

Gpus = Annotated[float | None, typer.Option(min=0, help="0 examines the CPUs, and 1 insists on a GPU.")]


def doctor(address: Address = None, gpus: Gpus = None, as_json: Json = False) -> None:
    """Find out whether this machine or a cluster can train and predict."""
    found = cl_ray.doctor(address, gpus=gpus)
    if as_json:
        print_json({**dataclasses.asdict(found), "problems": found.problems})
    else:
        out.print(", ".join(f"{name} {version}" for name, version in found.versions.items()))
        columns = ("node", "device", "precision", "expert", "training, images/s", "prediction, ms", "as on the CPU, %")
        rows = [
            (node.host, node.device, node.precision, *dataclasses.astuple(kind))
            for node in found.nodes
            for kind in node.kinds
        ]
        if rows:
            print_table(columns, rows)
        if not found.problems:
            out.print("Everything works. The speeds are for tiny frames, and serve only to compare machines.")
    if found.problems:
        raise ClRayError("\n".join(found.problems))
