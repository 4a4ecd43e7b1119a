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
from cl_ray.distributed.runtime import connect
from cl_ray.distributed.visibility import require_shared
from cl_ray.engine.curves import Curves
from cl_ray.engine.display import Display, waiting_for
from cl_ray.engine.jobs import Job, Result, blocked, saved_result
from cl_ray.store import Store

MOST_RUNS = 32
"""Each run has a controller process on the driver's node."""
WIND_DOWN_SECONDS = 15
Outcomes = dict[str, Any]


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
            Capacity.of_cluster().require(self.resources)
            require_shared(read=[each for job in jobs for each in job.work.inputs() if isinstance(each, str)])

    def run(self, jobs: Sequence[Job], store: Store) -> Iterator[tuple[Job, Result | ClRayError]]:
        if not jobs:
            return
        import ray

        from cl_ray.distributed.run import run_job
        from cl_ray.distributed.worker import Assignment, Mailbox

        require_shared(written=[store.location])
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        mailbox = Mailbox.options(label_selector=here).remote()  # type: ignore[attr-defined]
        ended: queue.Queue[tuple[Job, Result | ClRayError]] = queue.Queue()
        outcomes: Outcomes = {}
        waiting, running = list(jobs), dict[str, tuple[Job, Share]]()
        threads: list[threading.Thread] = []
        self.callback(_wind_down, mailbox, threads)

        def start(job: Job, share: Share) -> None:
            needs = {name: outcomes[need.key] for name, need in job.needs.items()}
            assignment = Assignment(
                replace(job, needs={}), needs, store, share, self.resources.checkpoint_seconds, mailbox
            )
            thread = threading.Thread(
                target=lambda: ended.put((job, run_job(assignment, self.resources.retries))), daemon=True
            )
            thread.start()
            threads.append(thread)

        with Display([job.name for job in jobs], self.progress) as display, closing(Curves(store, jobs)) as curves:
            changed = True
            while waiting or running:
                for job in self._ready(waiting, outcomes) if changed else ():
                    share = Share(1, 0, 0)
                    if settled := blocked(job, outcomes) or saved_result(store, job):
                        ended.put((job, settled))
                    elif granted := self._grant(job, self._ready(waiting, outcomes), list(running.values())):
                        start(job, share := granted)
                        display.start(job.name)
                    else:
                        continue
                    waiting.remove(job)
                    running[job.key] = job, share
                try:
                    job, outcome = ended.get(timeout=0.25)
                    changed = True
                except queue.Empty:
                    changed = False
                for progress in ray.get(mailbox.take.remote()):
                    display.update(progress)
                    curves.add(progress)
                if changed:
                    del running[job.key]
                    outcomes[job.key] = outcome
                    display.finish(job.name, failed=isinstance(outcome, ClRayError))
                    yield job, outcome

    @staticmethod
    def _ready(waiting: list[Job], outcomes: Outcomes) -> list[Job]:
        return [job for job in waiting if all(need.key in outcomes for need in job.needs.values())]

    def _grant(self, job: Job, ready: list[Job], running: list[tuple[Job, Share]]) -> Share | None:
        """Jobs queue here and not in Ray, so that the last ones get the cores that the first have left."""
        capacity, active = Capacity.of_cluster(), [*ready, *(other for other, _ in running)]
        asked = self.resources if job.work.steps else self.resources.model_copy(update={"workers": 1})
        share = capacity.share(asked, sum(other.work.heavy for other in active), len(active), heavy=job.work.heavy)
        alike = [held for other, held in running if other.work.heavy == job.work.heavy]
        if job.work.heavy:
            taken = sum(held.cpus * held.workers for held in alike) / (share.cpus * share.workers)
            has_room = taken + 1 <= capacity.room(share)
        else:
            has_room = len(alike) < max(2, sum(node.cpus for node in capacity.nodes))
        return share if not alike or (has_room and len(running) < MOST_RUNS) else None


def _wind_down(mailbox: Any, threads: list[threading.Thread]) -> None:
    """After Ctrl-C, end the runs first: Ray may end the whole process if it shuts down under a thread that waits."""
    mailbox.cancel.remote()
    deadline = time.monotonic() + WIND_DOWN_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
