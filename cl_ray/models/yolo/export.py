"""A YOLO detector and its branches as one ONNX graph."""

from typing import Any

from torch import Tensor, nn

from cl_ray.graphs.tracing import GraphFolder, as_batch, free_sizes
from cl_ray.models.base import Json
from cl_ray.models.boxes import graph_outputs
from cl_ray.models.yolo.expert import YoloExpert


def write_detector(expert: YoloExpert, heads: list[Json], graphs: GraphFolder, file: str) -> Json:
    """`heads` describes each head that the graph answers for."""
    stride, graph = max(expert.detector.head.strides), YoloGraph(expert, with_own="arbitration" not in heads[0])
    graphs.write(file, graph, free_sizes(stride), graph_outputs(len(heads)))
    return {"file": file, "long_side": expert.long_side, "stride": stride, "heads": heads}


class YoloGraph(nn.Module):
    def __init__(self, expert: Any, with_own: bool) -> None:
        """Without its own head, it is a base that is there only for the specialists that pin it."""
        super().__init__()
        self.expert, self.with_own = expert, with_own
        self.detector, self.branches = expert.detector, nn.ModuleList(expert.branches)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """Boxes, scores and labels for each head, with a row for each cell that the head answers for."""
        maps, raw = self.detector(as_batch(image))
        raws = [raw, *(branch(maps, raw.hidden.get(branch.context, ())) for branch in self.branches)]
        heads = self.expert.merged([self.detector.head.candidates(raw, 0.0)[0] for raw in raws])
        return tuple(tensor for found in heads[not self.with_own :] for tensor in found)
