"""submit, and jobs status, logs and stop."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cl_ray.cli.console import Json, err, out, print_json, print_table
from cl_ray.core.errors import ClRayError, choices

if TYPE_CHECKING:
    from cl_ray.distributed.jobs import Jobs

SUBMITTABLE = ("train", "add-domain", "add-class", "tune", "compare", "predict", "discover", "doctor")
Dashboard = Annotated[
    str,
    typer.Option(
        metavar="URL", envvar=["RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"], help="Such as http://127.0.0.1:8265."
    ),
]
JobId = Annotated[str, typer.Argument(metavar="ID")]

jobs = typer.Typer(help="Look at, reattach to and stop submitted jobs.", no_args_is_help=True, rich_markup_mode=None)


def submit(
    context: typer.Context,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND ...", help=f"{', '.join(SUBMITTABLE)}.")],
    address: Dashboard,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id and return.")] = False,
    env: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Pass on this environment variable.")] = None,
) -> None:
    """Run a command on a cluster through Ray Jobs, with its config and this package."""
    name, *arguments = command = command[1:] if command[0] == "cl-ray" and command[1:] else command
    if name not in SUBMITTABLE:
        raise ClRayError(f"{name} cannot be submitted. {choices(name, SUBMITTABLE)}")
    root: Any = context.find_root()
    given = root.command.commands[name].make_context(name, arguments, root).params
    cluster = _connect(address)
    job = cluster.submit(command, given, env or ())
    if detach:
        return out.print(job)
    err.print(f"Submitted {job}. Ctrl-C leaves it running.")
    return _follow(cluster, job)


@jobs.command()
def status(
    address: Dashboard, job: Annotated[str | None, typer.Argument(metavar="[ID]")] = None, as_json: Json = False
) -> None:
    """Show one job, or all of them."""
    found = _connect(address).status(job)
    if as_json:
        return print_json(found[0] if job else {"jobs": found})
    columns = ("id", "status", "started", "command")
    return print_table(columns, ([entry[column] for column in columns] for entry in found))


@jobs.command()
def logs(
    job: JobId,
    address: Dashboard,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Reattach, and end as the job does.")] = False,
) -> None:
    """Print a job's log."""
    cluster = _connect(address)
    return _follow(cluster, job) if follow else cluster.logs(job, lambda line, _: out.print(line))


@jobs.command()
def stop(job: JobId, address: Dashboard) -> None:
    """Stop a job. Submitting its command again resumes from the checkpoints."""
    out.print(f"{job}: {_connect(address).stop(job)['status']}")


@jobs.command(hidden=True)
def run(context: typer.Context) -> None:
    """What the cluster runs for `submit`."""
    from cl_ray.distributed.submission import unpacked

    with unpacked() as command:
        context.find_root().command.main(command, "cl-ray")


def _connect(address: str) -> "Jobs":
    from cl_ray.distributed.jobs import Jobs

    return Jobs(address)


def _follow(cluster: "Jobs", job: str) -> None:
    try:
        cluster.logs(job, lambda line, is_result: (out if is_result else err).print(line), follow=True)
        ended = cluster.wait(job)
    except KeyboardInterrupt:
        where = shlex.join([job, "--address", cluster.address])
        err.print(f"The job goes on.\nReattach: cl-ray jobs logs --follow {where}\nStop it:  cl-ray jobs stop {where}")
        raise
    if ended["status"] != "succeeded":
        err.print(f"{job} {ended['status']}. {ended['message']}", style="red")
        raise typer.Exit(max(ended["exit_code"] or 1, 1))
