"""A detector with its specialists as ONNX graphs."""

from torch import Tensor, nn

from cl_ray.graphs.tracing import GraphFolder, as_batch
from cl_ray.models.base import ExpertKind, Json
from cl_ray.models.yolo.export import write_detector
from cl_ray.models.yolo.specialists.expert import WithSpecialists
from cl_ray.models.yolo.specialists.second_look import CROP
from cl_ray.store import Network


def export(attached: WithSpecialists, kind: ExpertKind, graphs: GraphFolder, name: str) -> Json:
    """The expert's own detector comes first, and then each base that specialists pin."""

    def head(specialist: Network) -> Json:
        embedder = None
        if weights := specialist.embedder:
            graph, file = EmbedderGraph(attached.embedders[weights]), f"embedders/{weights[:12]}.onnx"
            embedder = {"file": graphs.write(file, graph, [CROP], {"embedding": ()}), "size": CROP}
        arbitration = attached.rules[specialist.classes].to_json()
        return {"classes": specialist.classes, "arbitration": arbitration, "embedder": embedder}

    own, pinned = attached.expert, [host for host in attached.hosts if host.detector is not attached.expert]
    if shared := next((host for host in attached.hosts if host.detector is own), None):
        heads = [{"classes": own.classes}, *map(head, shared.specialists)]
        detectors = [write_detector(own, heads, graphs, f"experts/{name}.onnx")]
    else:
        detectors = kind.export(own, graphs, name)["detectors"]
    for number, host in enumerate(pinned, 1):
        heads = [head(specialist) for specialist in host.specialists]
        detectors.append(write_detector(host.detector, heads, graphs, f"pinned/{name}/{number}.onnx"))
    return {"detectors": detectors}


class EmbedderGraph(nn.Module):
    def __init__(self, embedder: nn.Module) -> None:
        super().__init__()
        self.embedder = embedder

    def forward(self, image: Tensor) -> Tensor:
        return self.embedder(as_batch(image))[0]
