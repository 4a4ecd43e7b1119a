"""Learning a class that joins the experts of a backbone, from frames that label it alone."""

import torch
from torch import Tensor

from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Session
from cl_ray.metrics.segmentation import MaskMetric
from cl_ray.models.base import STATISTICS, Json, Trained, TrainSpec
from cl_ray.models.scoring import predict_split
from cl_ray.models.shared.backbone import CachedBackbone
from cl_ray.models.shared.crops import CropSampler
from cl_ray.models.shared.decoder import SegmentationHead
from cl_ray.models.shared.expert import SharedExpert
from cl_ray.models.shared.frames import Encoded
from cl_ray.models.shared.statistics import class_weights, solve
from cl_ray.models.shared.training import blocks_of, encoded_frames, fit_decoder, saver, store_sums, summarise
from cl_ray.store import Network

RIDGE, CHANNELS = 0.1, 16


def train_class(session: Session, spec: TrainSpec, start: Network | None) -> Trained:
    """The spec's two classes are anything else, and the new class. `start` is the version that is extended."""
    assert spec.base
    objects, frames, width = session.store.objects, encoded_frames(session, spec), spec.base.architecture["width"]
    summary, no_projection = summarise(session, spec, frames), torch.zeros(width + 1, 0)

    def head_from(matrix: Tensor) -> SegmentationHead:
        head = SegmentationHead(width, 2, 0, CHANNELS)
        head.set_matrices(matrix, no_projection)
        return head.to(session.hardware.device)

    torch.manual_seed(spec.settings.seed)
    head = head_from(solve(summary.total, RIDGE))
    if start:
        head.decoder.load_state_dict(SegmentationHead.load(start, objects).decoder.state_dict())

    # The decoder learns from heads that did not see the frame. That calibrates it, so no threshold needs fitting.
    unseen_by: dict[int, SegmentationHead] = {}
    for indices, block in zip(blocks_of(len(frames)), summary.blocks, strict=True):
        rest = summary.total.plus(block, -1)
        other = head_from(solve(rest, RIDGE)) if rest.area.min() > 0.5 else head
        unseen_by |= dict.fromkeys(indices.tolist(), other)

    def prepare(index: int, frame: Encoded) -> tuple[Tensor, Tensor, Tensor]:
        prior, projected = unseen_by[index].project(frame.features[None])
        return prior[0], projected[0], frame.targets

    save = saver(head, spec, spec.train.classes[1:], start.architecture["frames"] if start else 0)
    crops = CropSampler(frames, prepare, class_weights(summary.total.area), spec.settings)
    facts = fit_decoder(session, head.decoder, crops, spec.settings, torch.ones(2, dtype=torch.bool))
    return Trained(save(objects), facts, {}, {f"{STATISTICS} {spec.base.weights}": store_sums(objects, summary.total)})


def score_class(session: Session, network: Network, split: Split) -> Json:
    """The class's IoU. Where it is painted does not depend on the expert underneath, so it is scored alone."""
    objects, hardware = session.store.objects, session.hardware
    alone = network.model_copy(update={"classes": split.classes})
    expert, metric = (
        SharedExpert(alone, objects, hardware, CachedBackbone(network.root, objects, hardware)),
        MaskMetric(split.classes),
    )
    for _, truth, mask in predict_split(split, expert.predict):
        metric.add(truth, mask, split.classes)
    iou = metric.result()["iou"].get(name := split.classes[1])
    return {} if iou is None else {"miou": iou, "iou": {name: iou}, "frames": len(split)}
