"""compare."""

from typing import Annotated, Any

import typer

import cl_ray
from cl_ray.cli.console import Address, Json, Overrides, err, print_json, print_table


def compare(
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file.")],
    overrides: Overrides = None,
    out: Annotated[str, typer.Option(metavar="DIR", help="For the report, and work to reuse.")] = "runs/compare",
    address: Address = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the jobs and their steps.")] = False,
    as_json: Json = False,
) -> None:
    """Compare cl-ray with fine-tuning, joint training and the papers' methods."""
    report = cl_ray.compare(config, *overrides or (), out=out, address=address, dry_run=dry_run)
    if as_json:
        print_json(report)
    elif dry_run:
        _print_jobs(report["jobs"])
    else:
        for table in report["tables"].values():
            if table["kind"] != "steps":
                _print_figures(table)
    for method, reason in report["left_out"].items():
        err.print(f"{method} is left out. {reason}")
    if not dry_run:
        err.print(f"The report is {out.rstrip('/')}/report.html.")


def _print_jobs(jobs: list[dict[str, Any]]) -> None:
    rows = [(j["name"], j["starts_from"], "done" if j["reused"] else j["steps"], ", ".join(j["methods"])) for j in jobs]
    steps = sum(job["steps"] for job in jobs if not job["reused"])
    print_table(("job", "starts from", "steps", "used by"), rows, f"{steps:,} steps to go")


def _print_figures(table: dict[str, Any]) -> None:
    rows = [
        (table["labels"][row], *(_text(cells.get(c)) for c in table["columns"])) for row, cells in table["rows"].items()
    ]
    print_table(("", *(column.strip("()") for column in table["columns"])), rows, table["title"])


def _text(cell: dict[str, Any] | None) -> str | None:
    if cell is None:
        return None
    spread = f" ±{cell['std']:.1f}" if cell["std"] else ""
    gain = f" ({cell['gain']:+z.1f})" if "gain" in cell else ""
    style = "," if isinstance(cell["mean"], int) else "z.1f"
    return f"{cell['mean']:{style}}{'*' * ('mapped' in cell)}{spread}{gain}"
