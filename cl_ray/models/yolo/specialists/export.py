"""A detector with its specialists as ONNX graphs."""

from cl_ray.graphs.tracing import GraphFolder
from cl_ray.models.base import ExpertKind, Json
from cl_ray.models.yolo.export import write_detector
from cl_ray.models.yolo.specialists.expert import WithSpecialists
from cl_ray.models.yolo.specialists.verdict import CROP
from cl_ray.store import Network


def export(attached: WithSpecialists, kind: ExpertKind, graphs: GraphFolder, name: str) -> Json:
    """The expert's own detector comes first, and then each base that specialists pin."""

    def head(specialist: Network) -> Json:
        embedder = None
        if weights := specialist.embedder:
            graph, file = attached.embedders[weights], f"embedders/{weights[:12]}.onnx"
            stacks = [(CROP[0], crops * CROP[1]) for crops in (2, 3)]
            embedder = {"file": graphs.write(file, graph, stacks, {"embedding": ("crops",)}, fp32="none"), "size": CROP}
        arbitration = attached.rules[specialist.classes].to_json()
        return {"classes": specialist.classes, "arbitration": arbitration, "embedder": embedder}

    own, pinned = attached.expert, [host for host in attached.hosts if host.detector is not attached.expert]
    if shared := next((host for host in attached.hosts if host.detector is own), None):
        heads = [head(specialist) for specialist in shared.specialists]
        detectors = [write_detector(own, heads, graphs, f"experts/{name}.onnx")]
    else:
        detectors = kind.export(own, graphs, name)["detectors"]
    for number, host in enumerate(pinned, 1):
        heads = [head(specialist) for specialist in host.specialists]
        detectors.append(write_detector(host.detector, heads, graphs, f"pinned/{name}/{number}.onnx", with_own=False))
    return {"detectors": detectors}
