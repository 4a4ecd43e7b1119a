"""The command line: arguments in, tables and progress out. Commands import the rest only when they run."""

import signal
import sys
from typing import Annotated

import typer

from cl_ray.cli import (
    check,
    compare,
    demo,
    discover,
    doctor,
    evaluate,
    export,
    learn,
    predict,
    sample,
    serve,
    store,
    submit,
    tune,
)
from cl_ray.cli.console import err
from cl_ray.core.errors import ClRayError, redact

COMMANDS = (
    demo.demo,
    doctor.doctor,
    learn.train,
    learn.add_domain,
    learn.add_class,
    check.check,
    evaluate.evaluate,
    compare.compare,
    predict.predict,
    discover.discover,
    sample.sample,
    serve.serve,
    submit.submit,
    tune.tune,
    export.export,
    store.list_,
    store.history,
    store.promote,
    store.rollback,
    store.remove,
    store.verify,
    store.gc,
)

app = typer.Typer(
    help="Continual learning for road-scene perception, on Ray.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in COMMANDS:
    app.command(_command.__name__.strip("_").replace("_", "-"))(_command)
app.add_typer(submit.jobs, name="jobs")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"cl-ray {metadata.version('cl-ray')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # As on Ctrl-C, jobs are wound down and drafts deleted.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (ClRayError, OSError) as error:
        err.print(f"Error: {redact(str(error))}", style="red")
        sys.exit(1)
