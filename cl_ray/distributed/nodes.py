"""The nodes of the cluster that this process has joined, and waiting for those that an autoscaler has yet to start."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cl_ray.config import Resources
from cl_ray.core.errors import ClRayError
from cl_ray.distributed.capacity import AHEAD, Capacity, Node, Share
from cl_ray.engine.display import waiting_for

NODE_ID = "ray.io/node-id"
REPORT_SECONDS = 15
"""Ray's first autoscaler reports every five seconds, so a cluster that has just started may have no report yet."""


def live_nodes() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


def live_capacity(autoscales: bool = False) -> Capacity:
    offers = (node["Resources"] for node in live_nodes())
    return Capacity([Node(offer.get("CPU", 0), offer.get("GPU", 0)) for offer in offers], autoscales)


def on_workers() -> dict[str, str] | None:
    """A label selector for work that reserves no CPU, which Ray would also give to a head that offers none."""
    nodes = live_nodes()
    idle = [node["NodeID"] for node in nodes if not node["Resources"].get("CPU")]
    return {NODE_ID: f"!in({','.join(idle)})"} if 0 < len(idle) < len(nodes) else None


def provide(asked: Resources, jobs: int, progress: bool = True) -> Capacity:
    """The cluster, once one of `jobs` heavy jobs fits on it. A fixed cluster on which none ever will is refused."""
    capacity = live_capacity(has_autoscaler())
    capacity.require(asked)
    deadline = time.monotonic() + asked.wait_seconds
    # The first node shows what the nodes are like, which can change the share, and so what else is needed.
    while not capacity.room(share := capacity.share(asked, jobs)):
        what = f"Waiting for the autoscaler to start a node for {share}"
        with _demand(share, min(jobs, AHEAD)), waiting_for(what, progress, logged=True):
            while not capacity.room(share) and capacity.share(asked, jobs) == share:
                if time.monotonic() > deadline:
                    raise ClRayError(never_started(share, asked.wait_seconds))
                time.sleep(min(1, asked.wait_seconds))
                capacity = live_capacity(autoscales=True)
    return capacity


def never_started(share: Share, seconds: float) -> str:
    return (
        f"The autoscaler has had no room for {share} for {seconds:g} s. `ray status` says whether a node is coming: "
        "if so, raise resources.wait_seconds, and if not, lower resources.workers, resources.cpus or resources.gpus."
    )


def has_autoscaler() -> bool:
    import ray
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    if ray._private.worker.global_worker.node.is_head():  # This process has started Ray.
        return False
    if is_autoscaler_v2(fetch_from_server=True):
        return True
    # A fixed cluster runs the first autoscaler too, to report its status. There, each node is a type of its own.
    return bool(set(_node_types()) - {f"node_{node['NodeID']}" for node in ray.nodes()})


def _node_types() -> list[str]:
    from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
    from ray.experimental.internal_kv import _internal_kv_get

    for _ in range(2 * REPORT_SECONDS):
        if report := json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}").get("autoscaler_report"):
            return list(report["node_type_mapping"].values())
        time.sleep(0.5)
    return []


@contextmanager
def _demand(share: Share, jobs: int) -> Iterator[None]:
    """An autoscaler starts nodes for placement groups that wait. These end with the process, should it be killed."""
    from ray.util import placement_group, remove_placement_group

    bundle = {"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {})
    groups = [placement_group([bundle] * share.workers) for _ in range(max(1, jobs))]
    try:
        yield
    finally:
        for group in groups:
            remove_placement_group(group)
