"""Which job starts next, and with what. Jobs queue here and not in Ray, so the last get what the first have left."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cl_ray.config import Resources
from cl_ray.core.errors import ClRayError, OutOfGpuMemory
from cl_ray.distributed.capacity import Capacity, Share
from cl_ray.engine.jobs import Job, Result

MOST_RUNS = 32
"""Each run has a controller process on the driver's node."""


class JobQueue:
    def __init__(self, jobs: Sequence[Job], asked: Resources, capacity: Capacity) -> None:
        self.asked, self.capacity = asked, capacity
        self.outcomes: dict[str, Any] = {}
        self._waiting = list(jobs)
        self._running: dict[str, tuple[Job, Share | None]] = {}
        self._need_whole_gpu: set[str] = set()

    @property
    def is_done(self) -> bool:
        return not (self._waiting or self._running)

    def see(self, capacity: Capacity) -> None:
        """While an autoscaler replaces the GPU workers, jobs must go on asking for them, and not settle for less."""
        has_lost_workers = (self.capacity.gpus and not capacity.gpus) or not capacity.cpus
        if not (capacity.autoscales and has_lost_workers):
            self.capacity = capacity

    def ready(self) -> list[Job]:
        """Heavy jobs first. A job that has another's key waits for it, and then finds its result."""
        unblocked = [job for job in self._waiting if all(need.key in self.outcomes for need in job.needs.values())]
        first_of_key = {job.key: job for job in reversed(unblocked) if job.key not in self._running}
        return sorted(
            (job for job in unblocked if first_of_key.get(job.key) is job), key=lambda job: not job.work.heavy
        )

    def skip(self, job: Job) -> None:
        """Its outcome is known without running it."""
        self._begin(job, None)

    def grant(self) -> Iterator[tuple[Job, Share, bool]]:
        """The jobs that may start now, each with its share, and whether a live node has room for it."""
        ready = self.ready()
        heavy_jobs = sum(job.work.heavy for job in [*ready, *(job for job, share in self._running.values() if share)])
        for job in ready:
            share, held = self._share(job, heavy_jobs), [share for _, share in self._running.values() if share]
            if len(held) >= MOST_RUNS:
                return
            if not share.cpus:
                admitted = has_node = self.capacity.admits_light(share, held)
            else:
                held = [other for other in held if other.cpus]
                admitted = self.capacity.admits(share, held)
                has_node = replace(self.capacity, autoscales=False).admits(share, held)
            if admitted:
                self._begin(job, share)
                yield job, share, has_node
            elif job.key in self._need_whole_gpu:
                return  # Or smaller jobs would keep taking the parts of the GPU that come free.

    def end(self, job: Job, outcome: Result | ClRayError) -> bool:
        """Whether that is the job's outcome. One that outgrew its share of a GPU goes back to the head of the queue."""
        _, share = self._running.pop(job.key)
        if isinstance(outcome, OutOfGpuMemory) and share and 0 < share.gpus < 1:
            self._need_whole_gpu.add(job.key)
            self._waiting.insert(0, job)
            return False
        self.outcomes[job.key] = outcome
        return True

    def _begin(self, job: Job, share: Share | None) -> None:
        self._waiting = [other for other in self._waiting if other is not job]
        self._running[job.key] = job, share

    def _share(self, job: Job, heavy_jobs: int) -> Share:
        changes: dict[str, Any] = {} if job.work.heavy and job.work.steps else {"workers": 1}
        if job.key in self._need_whole_gpu:
            changes["gpus"] = 1
        elif not job.work.heavy:
            return self.capacity.light_share(self.asked)
        return self.capacity.share(self.asked.model_copy(update=changes), heavy_jobs)
