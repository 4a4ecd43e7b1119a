"""One progress bar per job, on standard error. A log file gets a line at each quarter instead."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from rich import progress as bars
from rich.console import Console

from cl_ray.engine.jobs import Progress


class Display:
    def __init__(self, names: Sequence[str], enabled: bool = True) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=not enabled)
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not (enabled and self._console.is_terminal),
        )
        self._tasks = {name: self._bars.add_task(name, start=False, status="waiting") for name in names}
        self._logged: dict[str, object] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def start(self, name: str, status: str = "starting") -> None:
        self._bars.start_task(self._tasks[name])
        self._show(name, status, status)

    def update(self, progress: Progress) -> None:
        loss = "" if progress.loss is None else f"loss {progress.loss:.4g}"
        status = " ".join(filter(None, (progress.stage, f"{progress.step}/{progress.total}", loss)))
        # The half step keeps the clock running through the scoring that follows the last one.
        self._bars.update(self._tasks[progress.job], completed=progress.step, total=progress.total + 0.5)
        self._show(progress.job, status, (progress.stage, 4 * progress.step // progress.total))

    def finish(self, name: str, failed: bool, status: str = "done") -> None:
        if not failed:
            self._bars.update(self._tasks[name], completed=1, total=1)
        self._bars.stop_task(self._tasks[name])
        self._show(name, "failed" if failed else status, "ended")

    def _show(self, name: str, status: str, milestone: object) -> None:
        self._bars.update(self._tasks[name], status=status)
        if self._bars.disable and self._logged.get(name) != milestone:
            self._logged[name] = milestone
            self._console.print(f"{name}: {status}")


@contextmanager
def waiting_for(what: str, enabled: bool, *, logged: bool = False) -> Iterator[None]:
    """A spinner on a terminal, for work whose length is not known. If it is `logged`, a log file gets a line."""
    console = Console(stderr=True, highlight=False, soft_wrap=True, quiet=not enabled)
    if logged and not console.is_terminal:
        console.print(what)
    with console.status(what):
        yield
