"""What commands share: results on standard output, everything else on standard error."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

# Markup is off, so that users' names and paths stay text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
if not out.is_terminal:
    out.width = 200

StoreArgument = Annotated[str, typer.Argument(metavar="STORE", help="A folder or URI; STORE@REVISION reads the past.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.steps=300.")]
Address = Annotated[str | None, typer.Option(help="A Ray cluster. Default: RAY_ADDRESS, or an embedded Ray.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(columns: Iterable[str], rows: Iterable[Iterable[Any]], title: str | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", title_style="bold")
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(
            *("-" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        )
    out.print(table, soft_wrap=False)
