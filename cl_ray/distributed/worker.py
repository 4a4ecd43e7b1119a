"""What runs inside a Ray worker, and the mailbox on which it posts for the driver."""

import math
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray

from cl_ray.core.errors import ClRayError
from cl_ray.core.hardware import Hardware
from cl_ray.distributed.capacity import Share
from cl_ray.engine.jobs import Job, Progress, Result, Session, attempt, own_failure
from cl_ray.store import Store

POST_SECONDS = 0.5


@ray.remote(num_cpus=0)
class Mailbox:
    def __init__(self) -> None:
        self._progress: list[Progress] = []
        self._outcomes: dict[str, Result | ClRayError] = {}
        self._wanted = True

    def post(self, progress: list[Progress]) -> bool:
        """Whether the driver still wants the work."""
        self._progress += progress
        return self._wanted

    def cancel(self) -> None:
        self._wanted = False

    def take(self) -> list[Progress]:
        progress, self._progress = self._progress, []
        return progress

    def finish(self, key: str, outcome: Result | ClRayError) -> None:
        self._outcomes.setdefault(key, outcome)

    def forget(self, key: str) -> None:
        self._outcomes.pop(key, None)

    def outcome(self, key: str) -> Result | ClRayError | None:
        return self._outcomes.get(key)


@dataclass(frozen=True)
class Assignment:
    job: Job
    needs: Mapping[str, Result]
    store: Store
    share: Share
    checkpoint_seconds: float
    mailbox: Any


def work(assignment: Assignment, rank: int = 0, run: str | None = None) -> None:
    """A job's own failure is posted, not raised: Ray's restarts are for lost workers, and would only repeat it."""
    mailbox, workers = assignment.mailbox, assignment.share.workers
    if workers > 1 and ray.get(mailbox.outcome.remote(assignment.job.key)):
        return  # Ray has restarted a run that had failed of itself.
    pending: list[Progress] = []
    posted = 0.0

    def listen(progress: Progress) -> None:
        nonlocal posted
        pending.append(progress)
        if time.monotonic() - posted > POST_SECONDS or progress.step == progress.total:
            if not ray.get(mailbox.post.remote(pending.copy())):
                raise ClRayError("it was interrupted.")
            pending.clear()
            posted = time.monotonic()

    try:
        hardware = claim_hardware(assignment.share, with_torch=assignment.job.work.heavy)
        session = Session(
            assignment.store, assignment.job, listen, hardware, rank, workers, assignment.checkpoint_seconds
        )
        outcome = attempt(session, assignment.needs)
    except Exception as error:
        failure = own_failure(error)
        if workers > 1 and not failure:  # A lost peer shows as an error in the next collective.
            raise
        outcome = failure or ClRayError(f"{type(error).__name__}: {error}")
    mailbox.post.remote(pending)
    if isinstance(outcome, ClRayError):
        ray.get(mailbox.finish.remote(assignment.job.key, outcome))
        if workers > 1:  # Its peers are waiting for it.
            raise outcome
    elif rank == 0:
        outcome["run"] |= {"node": ray.get_runtime_context().get_node_id(), "ray_run": run, "workers": workers}
        ray.get(mailbox.finish.remote(assignment.job.key, outcome))


def claim_hardware(share: Share, setting: str = "resources.gpus", *, with_torch: bool = True) -> Hardware:
    """Hold this process to its share. Without `with_torch`, torch is not imported just to be told."""
    if not share.gpus:  # Ray leaves them all visible, and torch opens a context on one that it merely asks about.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    threads = max(1, math.floor(share.cpus))
    os.environ["OMP_NUM_THREADS"] = str(threads)
    import cv2

    cv2.setNumThreads(0)
    if with_torch or "torch" in sys.modules:
        import torch

        torch.set_num_threads(threads)
    return Hardware.reserved(share.gpus, setting)
