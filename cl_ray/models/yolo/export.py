"""A YOLO detector and its branches as one ONNX graph."""

from collections.abc import Sequence

from torch import Tensor, nn

from cl_ray.graphs.tracing import GraphFolder, as_batch, free_sizes
from cl_ray.models.base import Json
from cl_ray.models.boxes import graph_outputs
from cl_ray.models.yolo.expert import YoloExpert


def write_detector(
    expert: YoloExpert, specialists: Sequence[Json], graphs: GraphFolder, file: str, *, with_own: bool = True
) -> Json:
    """Without its own head, it is a base that is there only for the specialists that pin it."""
    own = {"classes": expert.classes, "arbitration": expert.rule.to_json()}
    heads, stride = [own, *specialists][not with_own :], max(expert.detector.head.strides)
    graph, outputs = YoloGraph(expert, with_own), graph_outputs(len(heads))
    graphs.write(file, graph, free_sizes(stride), outputs, fp32="all" if expert.is_exact else "last")
    return {"file": file, "long_side": expert.long_side, "stride": stride, "heads": heads}


class YoloGraph(nn.Module):
    def __init__(self, expert: YoloExpert, with_own: bool) -> None:
        super().__init__()
        self.expert, self.with_own = expert, with_own
        self.detector, self.branches = expert.detector, nn.ModuleList(expert.branches)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """Boxes, scores and labels for each head, with a row for each cell that the head answers for."""
        heads = self.expert.candidates(self.expert.outputs(as_batch(image)), 0.0)
        return tuple(tensor for (found,) in heads[not self.with_own :] for tensor in found)
