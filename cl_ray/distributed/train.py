"""Running jobs as Ray Train runs, all at once as far as resources and their needs allow."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, Self

from cl_ray.config import Resources
from cl_ray.core.errors import ClRayError
from cl_ray.distributed.capacity import Capacity, Share
from cl_ray.distributed.nodes import NODE_ID, live_capacity, provide
from cl_ray.distributed.queueing import JobQueue
from cl_ray.distributed.runtime import connect
from cl_ray.distributed.visibility import require_shared
from cl_ray.engine.curves import Curves
from cl_ray.engine.display import Display, waiting_for
from cl_ray.engine.jobs import Job, Result, blocked, saved_result
from cl_ray.store import Store

LOOK_SECONDS = 30
"""Between looks for new nodes, while no job ends."""
WIND_DOWN_SECONDS = 15


class RayRunner(ExitStack):
    """Connects when there first are jobs, and disconnects at the end of its `with` block."""

    def __init__(self, address: str | None, resources: Resources, progress: bool = True) -> None:
        super().__init__()
        self.address, self.resources, self.progress = address, resources, progress

    def __enter__(self) -> Self:
        return self

    def check(self, jobs: Sequence[Job]) -> None:
        if jobs:
            with waiting_for("Connecting to Ray", self.progress):
                self.enter_context(connect(self.address))
            self._provide(jobs)
            require_shared(read=[each for job in jobs for each in job.work.inputs() if isinstance(each, str)])

    def run(self, jobs: Sequence[Job], store: Store) -> Iterator[tuple[Job, Result | ClRayError]]:
        if not jobs:
            return
        import ray

        from cl_ray.distributed.run import run_job
        from cl_ray.distributed.worker import Assignment, Mailbox

        queued = JobQueue(jobs, self.resources, self._provide(jobs))
        require_shared(written=[store.location])
        here = {NODE_ID: ray.get_runtime_context().get_node_id()}
        mailbox = Mailbox.options(label_selector=here).remote()  # type: ignore[attr-defined]
        ended: queue.Queue[tuple[Job, Result | ClRayError]] = queue.Queue()
        threads: list[threading.Thread] = []
        self.callback(_wind_down, mailbox, threads)

        def start(job: Job, share: Share) -> None:
            needs = {name: queued.outcomes[need.key] for name, need in job.needs.items()}
            seconds, autoscales = self.resources.checkpoint_seconds, queued.capacity.autoscales
            assignment = Assignment(replace(job, needs={}), needs, store, share, seconds, mailbox)
            thread = threading.Thread(
                target=lambda: ended.put((job, run_job(assignment, self.resources, autoscales))), daemon=True
            )
            thread.start()
            threads.append(thread)

        def start_what_fits() -> None:
            queued.see(live_capacity(queued.capacity.autoscales))
            for job in queued.ready():
                if settled := blocked(job, queued.outcomes) or saved_result(store, job):
                    queued.skip(job)
                    ended.put((job, settled))
            for job, share, has_node in queued.grant():
                start(job, share)
                display.start(job.name, "starting" if has_node else f"waiting for a node for {share}")

        with Display([job.name for job in jobs], self.progress) as display, closing(Curves(store, jobs)) as curves:
            look_again = 0.0
            while not queued.is_done:
                if time.monotonic() >= look_again:
                    start_what_fits()
                    look_again = time.monotonic() + LOOK_SECONDS
                try:
                    news = [ended.get(timeout=0.25)]
                except queue.Empty:
                    news = []
                for progress in ray.get(mailbox.take.remote()):
                    display.update(progress)
                    curves.add(progress)
                for job, outcome in news:
                    look_again = 0.0
                    if queued.end(job, outcome):
                        display.finish(job.name, failed=isinstance(outcome, ClRayError))
                        yield job, outcome
                    else:
                        ray.get(mailbox.forget.remote(job.key))
                        display.start(job.name, "out of memory, so it waits for a whole GPU")

    def _provide(self, jobs: Sequence[Job]) -> Capacity:
        return provide(self.resources, sum(job.work.heavy and not job.needs for job in jobs), self.progress)


def _wind_down(mailbox: Any, threads: list[threading.Thread]) -> None:
    """After Ctrl-C, end the runs first: Ray may end the whole process if it shuts down under a thread that waits."""
    mailbox.cancel.remote()
    deadline = time.monotonic() + WIND_DOWN_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
