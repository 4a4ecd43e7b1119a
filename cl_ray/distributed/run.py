"""One job as one Ray Train run or, if it trains nothing, one task. Ray restarts it when a worker or a node is lost."""

import queue
import re
import threading
import time
import uuid
from typing import Any

import ray
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train import FailureConfig, RunConfig, ScalingConfig, get_context

from cl_ray.config import Resources
from cl_ray.core.errors import ClRayError
from cl_ray.distributed.nodes import live_capacity, never_started, on_workers
from cl_ray.distributed.worker import Assignment, work
from cl_ray.engine.jobs import Result
from cl_ray.io import files

LIGHT_JOB_BYTES = 2**28
STRANDED_SECONDS = 300
"""Ray would wait for ever for a lost node that nothing replaces."""
_RESUMES = "A rerun resumes from the checkpoint."


def run_job(assignment: Assignment, resources: Resources, autoscales: bool) -> Result | ClRayError:
    ended: queue.Queue[Result | ClRayError] = queue.Queue()
    threading.Thread(target=lambda: ended.put(_fit(assignment, resources.retries)), daemon=True).start()
    patience = max(1, resources.wait_seconds) if autoscales else STRANDED_SECONDS
    had_room = time.monotonic()
    while time.monotonic() - had_room < patience:
        try:
            return ended.get(timeout=patience / 10)
        except queue.Empty:
            if ray.is_initialized() and live_capacity().room(assignment.share):
                had_room = time.monotonic()
    if autoscales:
        return ClRayError(f"{never_started(assignment.share, patience)} {_RESUMES}")
    return ClRayError(f"the cluster lost a node, and has had no room for it for {patience} s. {_RESUMES}")


def _fit(assignment: Assignment, retries: int) -> Result | ClRayError:
    """What the workers posted, or else Ray's reason that they did not."""
    share, failure = assignment.share, "It ended without a result."
    try:
        nodes = None if share.cpus or share.gpus else on_workers()
        if assignment.job.work.steps:
            _trainer(assignment, retries, nodes).fit()
        else:
            task = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_retries=retries, label_selector=nodes)(work)
            ray.get(task.remote(assignment))
    except Exception as error:
        failure = (str(error).strip() or repr(error)).splitlines()[-1]
    if not ray.is_initialized():
        return ClRayError("it was interrupted.")
    return ray.get(assignment.mailbox.outcome.remote(assignment.job.key)) or ClRayError(f"{failure} {_RESUMES}")


def _trainer(assignment: Assignment, retries: int, nodes: dict[str, str] | None) -> Any:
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
            label_selector=nodes,
        ),
        run_config=RunConfig(
            # The name becomes a tag of Ray's metrics, which must be ASCII.
            name="-".join([*re.findall(r"\w+", assignment.job.name, re.ASCII), uuid.uuid4().hex[:8]]),
            storage_path=path,
            storage_filesystem=PyFileSystem(FSSpecHandler(fs)) if files.is_remote(folder) else None,
            failure_config=FailureConfig(max_failures=retries),
        ),
    )
