"""TensorBoard curves, one run per job, under the store's logs/."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from cl_ray.core.errors import StoreError
from cl_ray.engine.jobs import Job, Progress
from cl_ray.io.scratch import scratch_folder
from cl_ray.io.writing import write
from cl_ray.store import Store

COPY_SECONDS = 10


class Curves:
    """Written here and copied over at intervals, because object storage cannot append."""

    def __init__(self, store: Store, jobs: Sequence[Job]) -> None:
        self._stack = ExitStack()
        self._logs, self._scratch = store.logs, self._stack.enter_context(scratch_folder())
        self._runs = {job.name: f"{job.name[:60].replace(' ', '-')}-{job.key[:6]}" for job in jobs}
        self._writers: dict[str, Any] = {}
        self._changed: set[str] = set()
        self._copied = time.monotonic()

    def add(self, progress: Progress) -> None:
        if progress.loss is None:
            return
        from tensorboardX import SummaryWriter

        run = self._runs[progress.job]
        if run not in self._writers:
            self._writers[run] = SummaryWriter(str(self._scratch / run))
        self._writers[run].add_scalar("/".join(["loss", *progress.stage.split()]), progress.loss, progress.step)
        self._changed.add(run)
        if time.monotonic() - self._copied > COPY_SECONDS:
            self._copy()

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
        self._changed = set(self._writers)
        self._copy()
        self._stack.close()

    def _copy(self) -> None:
        while self._changed:
            self._writers[run := self._changed.pop()].flush()
            for file in (self._scratch / run).iterdir():
                # A curve is not worth a job: whatever stops this write will be reported by the job's own.
                with suppress(StoreError):
                    write(f"{self._logs}/{run}/{file.name}", file.read_bytes())
        self._copied = time.monotonic()
