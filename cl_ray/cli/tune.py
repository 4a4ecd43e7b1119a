"""tune."""

import shlex
from typing import Annotated, Any

import typer

import cl_ray
from cl_ray.cli import console


def tune(
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file; `tune:` says what to search.")],
    overrides: console.Overrides = None,
    out: Annotated[str, typer.Option(metavar="DIR", help="For the table, the plot and best.yaml.")] = "runs/tune",
    address: console.Address = None,
    as_json: console.Json = False,
) -> None:
    """Search the settings of a class or domain with Ray Tune. Run it again to resume."""
    sweep = cl_ray.tune(config, *overrides or (), out=out, address=address)
    (console.print_json if as_json else _print_sweep)(sweep)


def _print_sweep(sweep: dict[str, Any]) -> None:
    keys, best = sweep["keys"], sweep["best"]
    ranked = sorted(sweep["trials"], key=lambda trial: (trial["status"] != "completed", -(trial["score"] or 0)))
    console.print_table(
        ("trial", "status", f"held-out {sweep['metric']}", *(key.rpartition(".")[2] for key in keys)),
        [(trial["trial"], trial["status"], trial["score"], *(_shown(trial[key]) for key in keys)) for trial in ranked],
    )
    for trial in ranked:
        if trial["error"]:
            console.out.print(f"Trial {trial['trial']} failed: {trial['error']}")
    console.out.print(f"Wrote {sweep['table']} and {sweep['plot']}.")
    command = shlex.join(["cl-ray", "train", sweep["config"]])
    console.out.print(f"To learn {sweep['target']} as trial {best['trial']} did: {command}")


def _shown(value: Any) -> Any:
    return f"{value:.3g}" if isinstance(value, float) else value
