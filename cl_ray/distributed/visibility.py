"""The rule of a cluster: any path that a job uses must be visible on all of its nodes."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from cl_ray.core.errors import ClRayError, DataError, redact
from cl_ray.distributed.nodes import NODE_ID, live_nodes
from cl_ray.io import archives, files

REMEDY = "Put it on a filesystem that all nodes mount at the same path, or at a URI such as s3://bucket/folder."


def require_shared(read: Iterable[str] = (), written: Iterable[str] = ()) -> None:
    """What this node can read, all must. A folder that is written must be the same one everywhere, not a namesake."""
    import ray

    here = ray.get_runtime_context().get_node_id()
    if not (others := [node for node in live_nodes() if node["NodeID"] != here]):
        return
    with ExitStack() as markers:
        signs = {archives.split(location)[0]: location for location in read}
        for location in written:
            if files.is_remote(location):
                signs[location] = location
            else:
                marker = tempfile.NamedTemporaryFile(dir=nearest_folder(location), prefix=".cl-ray-")  # noqa: SIM115
                signs[markers.enter_context(marker).name] = location
        look = ray.remote(num_cpus=0)(_unseen)
        expected = {sign: files.exists(sign) for sign in signs}
        answers = [look.options(label_selector={NODE_ID: n["NodeID"]}).remote(expected) for n in others]
        for node, answer in zip(others, answers, strict=True):
            # A node that has gone meanwhile will run nothing, and its task would wait for it for ever.
            while not ray.wait([answer], timeout=1)[0] and _is_alive(node["NodeID"]):
                pass
            for sign, cause in ray.get(answer).items() if _is_alive(node["NodeID"]) else ():
                raise ClRayError(f"Node {node['NodeManagerHostname']} cannot see {redact(signs[sign])}. {cause}")


def require_here(locations: Sequence[str]) -> None:
    """For a submitted job: `locations` exist on the machine that it came from."""
    for location in locations:
        if not files.exists(location):
            raise ClRayError(f"The cluster cannot see {redact(location)}. {REMEDY}")


def nearest_folder(location: str) -> str:
    while not os.path.isdir(location):
        location = os.path.dirname(location)
    return location


def _unseen(expected: dict[str, bool]) -> dict[str, str]:
    for sign, exists in expected.items():
        try:
            if not files.exists(sign) and exists:
                return {sign: REMEDY}
        except DataError as error:
            return {sign: str(error)}
    return {}


def _is_alive(node_id: str) -> bool:
    return any(node["NodeID"] == node_id for node in live_nodes())
