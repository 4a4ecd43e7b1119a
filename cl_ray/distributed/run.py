"""One job as one Ray Train run or, if it trains nothing, one task. Ray restarts it when a worker or a node is lost."""

import queue
import threading
import time
import uuid
from typing import Any

import ray
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train import FailureConfig, RunConfig, ScalingConfig, get_context

from cl_ray.core.errors import ClRayError
from cl_ray.distributed.capacity import Capacity
from cl_ray.distributed.worker import Assignment, work
from cl_ray.engine.jobs import Result
from cl_ray.io import files

LIGHT_JOB_BYTES = 2**28
STRANDED_SECONDS = 300
"""Ray would wait for ever for a lost node that nothing replaces."""
_RESUMES = "A rerun resumes from the checkpoint."


def run_job(assignment: Assignment, retries: int) -> Result | ClRayError:
    ended: queue.Queue[Result | str] = queue.Queue()
    threading.Thread(target=lambda: ended.put(_fit(assignment, retries)), daemon=True).start()
    had_room = time.monotonic()
    while time.monotonic() - had_room < STRANDED_SECONDS:
        try:
            outcome = ended.get(timeout=STRANDED_SECONDS / 10)
        except queue.Empty:
            if ray.is_initialized() and Capacity.of_cluster().room(assignment.share):
                had_room = time.monotonic()
        else:
            return ClRayError(outcome) if isinstance(outcome, str) else outcome
    return ClRayError(f"the cluster lost a node, and has had no room for it for {STRANDED_SECONDS} s. {_RESUMES}")


def _fit(assignment: Assignment, retries: int) -> Result | str:
    """What the workers posted, or else Ray's reason that they did not."""
    failure = "It ended without a result."
    try:
        if assignment.job.work.steps:
            _trainer(assignment, retries).fit()
        else:
            share = assignment.share
            ray.get(ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_retries=retries)(work).remote(assignment))
    except Exception as error:
        failure = (str(error).strip() or repr(error)).splitlines()[-1]
    if not ray.is_initialized():
        return "it was interrupted."
    return ray.get(assignment.mailbox.outcome.remote(assignment.job.key)) or f"{failure} {_RESUMES}"


def _trainer(assignment: Assignment, retries: int) -> Any:
    share, folder = assignment.share, f"{assignment.store.jobs}/{assignment.job.key}"
    if share.workers > 1:
        from ray.train.torch import TorchTrainer as Trainer
    else:
        # TorchTrainer's parent: it opens no rendezvous port, and its controller does not load torch.
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer as Trainer
    fs, path = files.filesystem(folder)
    reserved = {"CPU": share.cpus, "GPU": share.gpus, "memory": 0 if share.cpus else LIGHT_JOB_BYTES}
    return Trainer(
        lambda: work(assignment, get_context().get_world_rank(), get_context().get_experiment_name()),
        scaling_config=ScalingConfig(
            num_workers=share.workers,
            use_gpu=bool(share.gpus),
            resources_per_worker={name: amount for name, amount in reserved.items() if amount or name == "CPU"},
        ),
        run_config=RunConfig(
            name=f"{assignment.job.name.replace(' ', '-')}-{uuid.uuid4().hex[:8]}",
            storage_path=path,
            storage_filesystem=PyFileSystem(FSSpecHandler(fs)) if files.is_remote(folder) else None,
            failure_config=FailureConfig(max_failures=retries),
        ),
    )
