"""What runs inside a Ray Tune actor: the product's own job, with no Ray Train around it."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import ray
import ray.tune

from cl_ray.distributed.capacity import Share
from cl_ray.distributed.worker import claim_hardware
from cl_ray.errors import ClRayError
from cl_ray.evaluation.metrics import headline
from cl_ray.store import Store
from cl_ray.training.jobs import Job, Session, execute, saved_result
from cl_ray.tuning.trial import QUARTERS


@dataclass(frozen=True)
class TrialAssignment:
    job: Job
    store: Store
    share: Share
    checkpoint_seconds: float
    scores: dict[int, float]
    """Those that it had reached when its sweep was killed."""


def run_trial(config: dict[str, Any]) -> None:
    """A trial that ASHA stops ends inside `report`. Its own failure is reported, since a restart would repeat it."""
    assignment: TrialAssignment = ray.get(config["assignment"])
    claim_hardware(assignment.share)
    reached, since = 0, time.monotonic()

    def report(quarter: int, score: float | None) -> None:
        nonlocal reached, since
        if quarter > reached:
            ray.tune.report({"quarter": quarter, "score": score, "seconds": time.monotonic() - since})
            reached, since = quarter, time.monotonic()

    for quarter, score in assignment.scores.items():
        report(quarter, score)
    session = Session(assignment.store, assignment.job, checkpoint_seconds=assignment.checkpoint_seconds)
    session = replace(session, on_score=lambda share, score: report(math.ceil(share * QUARTERS), score))
    try:
        result = saved_result(session.store, session.job) or execute(session, {})
    except Exception as error:
        ray.tune.report({"error": str(error) if isinstance(error, ClRayError) else repr(error)})
    else:
        report(QUARTERS, headline(result["metrics"]))
