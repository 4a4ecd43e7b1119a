"""Examining each node of a cluster, or this machine under the Ray that commands start on it."""

import os
import platform
import shutil
import time
from dataclasses import dataclass
from typing import Any

from cl_ray.config import Resources, validate
from cl_ray.core.errors import ClRayError
from cl_ray.distributed.capacity import LIGHT_GPUS, Share
from cl_ray.distributed.nodes import NODE_ID, live_nodes, provide
from cl_ray.distributed.runtime import connect
from cl_ray.engine.display import waiting_for
from cl_ray.tasks.doctor import MachineReport, examine, versions

THREADS = 4
ANSWER_SECONDS = 600
LEAST_SHARED_BYTES = 2**30
"""A GPU's loaders pass their batches through /dev/shm, of which Docker gives 64 MiB."""


@dataclass(frozen=True)
class Diagnosis:
    versions: dict[str, str]
    """This machine's."""
    nodes: list[MachineReport]

    @property
    def problems(self) -> list[str]:
        return [f"{node.host}: {problem}" for node in self.nodes for problem in node.problems]


def doctor(address: str | None = None, *, gpus: float | None = None, progress: bool = True) -> Diagnosis:
    """Train each kind of expert for a few steps on each node, and compare its prediction with the CPU's.

    Args:
        address: A Ray cluster's HOST:PORT. Default: RAY_ADDRESS, or a Ray that lives as long as the call.
        gpus: As `resources.gpus`: 0 examines the CPUs, and 1 insists on a GPU. Default: a GPU on each node with one.
        progress: Show progress on standard error.

    Returns:
        The `problems`, each with its remedy, and for each of the `nodes` its versions, device and speed.

    Example:
        >>> cl_ray.doctor().problems
        []
    """
    with connect(address):
        provide(validate(Resources, {"gpus": gpus}), 1, progress)
        nodes = [node for node in live_nodes() if node["Resources"].get("CPU")]
        with waiting_for(f"Training each kind of expert on {len(nodes)} node(s)", progress, logged=True):
            tasks, deadline = [_start(node, gpus) for node in nodes], time.monotonic() + ANSWER_SECONDS
            reports = [_collect(node, task, deadline) for node, task in zip(nodes, tasks, strict=True)]
    for report in reports:
        report.problems += _mismatches(report.versions, versions())
    return Diagnosis(versions(), reports)


def _start(node: dict[str, Any], gpus: float | None) -> Any:
    """It reserves no core, so that a node that is at work can answer too."""
    import ray

    offered = node["Resources"]
    share = Share(1, min(THREADS, offered["CPU"]), 0 if gpus == 0 else min(offered.get("GPU", 0), LIGHT_GPUS))
    task = ray.remote(num_cpus=0, num_gpus=share.gpus, max_retries=0, label_selector={NODE_ID: node["NodeID"]})
    return task(_examine).remote(share)


def _examine(share: Share) -> MachineReport:
    from cl_ray.distributed.worker import claim_hardware

    try:
        hardware = claim_hardware(share)
    except ClRayError as error:
        return MachineReport(platform.node(), versions(), problems=[str(error)])
    report = examine(hardware)
    if share.gpus and os.path.isdir("/dev/shm") and (size := shutil.disk_usage("/dev/shm").total) < LEAST_SHARED_BYTES:
        report.problems.append(
            f"/dev/shm has {size >> 20} MiB, too little to feed a GPU. In Docker, add --shm-size=8g."
        )
    return report


def _collect(node: dict[str, Any], task: Any, deadline: float) -> MachineReport:
    import ray
    from ray.exceptions import GetTimeoutError, RayError

    try:
        return ray.get(task, timeout=max(1, deadline - time.monotonic()))
    except GetTimeoutError:
        ray.cancel(task, force=True)
        problem = f"it did not answer in {ANSWER_SECONDS} s. If jobs hold all of its GPUs, try again when they end."
    except RayError as error:
        cause = str(error).strip().splitlines()[-1].rstrip(".")
        problem = f"it could not run cl-ray: {cause}. Install cl-ray there, and see that it has 4 GB of free memory."
    return MachineReport(node["NodeManagerHostname"], problems=[problem])


def _mismatches(theirs: dict[str, str], ours: dict[str, str]) -> list[str]:
    """Jobs travel as pickles, and weights between nodes. A patch release or another build of torch changes neither."""
    return [
        f"it has {name} {theirs.get(name, '(none)')}, and this machine has {version}. Install the same on all nodes."
        for name, version in ours.items()
        if theirs and theirs.get(name, "").split(".")[:2] != version.split(".")[:2]
    ]
