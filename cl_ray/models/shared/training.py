"""Learning a domain's expert, or an added class: the sums, the head that follows from them, and the decoder."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn

from cl_ray.config import TrainSettings
from cl_ray.core.tensors import to_batch
from cl_ray.data.examples import Split
from cl_ray.engine.batches import Batch
from cl_ray.engine.jobs import Result, Session
from cl_ray.engine.loop import fit
from cl_ray.io import files
from cl_ray.io.writing import write
from cl_ray.models.base import FEW_FRAMES, STATISTICS, Json, Trained, TrainSpec
from cl_ray.models.scoring import Tally, interim_score, predict_split, score_expert
from cl_ray.models.shared.backbone import CachedBackbone
from cl_ray.models.shared.crops import CropSampler
from cl_ray.models.shared.decoder import Decoder, SegmentationHead
from cl_ray.models.shared.defaults import reliance
from cl_ray.models.shared.expert import SharedExpert
from cl_ray.models.shared.frames import Encoded, EncodedFrames
from cl_ray.models.shared.optimizer import DecoderSchedule
from cl_ray.models.shared.pooling import pool
from cl_ray.models.shared.statistics import Sums, class_weights, principal_components, selection
from cl_ray.store import Network, Objects
from cl_ray.store.objects import Pending, serialize

BLOCKS = 4
RANK, CHANNELS = 192, 32
PARENTS_SHARE = 0.5
"""A tuned decoder is averaged with its parent. Alone, it scores less on held-out frames than the parent does."""
Relabel = Callable[[Encoded], Tensor]


class DecoderLoss(nn.Module):
    """Cross-entropy, plus a soft Dice term in which a rare class weighs as much as it does in mIoU."""

    trained: Tensor

    def __init__(self, decoder: Decoder, trained: Tensor) -> None:
        """`trained` says which classes take part. The others are neither taught nor suppressed."""
        super().__init__()
        self.decoder = decoder
        self.register_buffer("trained", trained.nonzero()[:, 0])

    def forward(self, batch: Batch) -> Tensor:
        logits = self.decoder(batch["images"], batch["prior"], batch["projected"])
        log_chances, targets = logits[:, self.trained].log_softmax(1), batch["targets"][:, self.trained].contiguous()
        labelled, area = targets.sum(1, keepdim=True), targets.sum((0, 2, 3))
        entropy = -(log_chances * targets).sum() / labelled.sum().clamp(min=1)
        chances = log_chances.exp() * labelled
        dice = 2 * (chances * targets).sum((0, 2, 3)) / (chances.sum((0, 2, 3)) + area).clamp(min=1)
        return entropy + ((1 - dice) * (area > 0)).sum() / (area > 0).sum().clamp(min=1)


@dataclass(frozen=True)
class DomainSums:
    total: Sums
    """Of these frames, and of those that an extended version had learned from."""
    blocks: Sequence[Sums]
    """Of these frames alone, each of a run of consecutive ones."""


def encoded_frames(session: Session, spec: TrainSpec) -> EncodedFrames:
    assert spec.base
    backbone = CachedBackbone(spec.base, session.store.objects, session.hardware)
    return EncodedFrames(spec.train, backbone, max(spec.working_size))


def read_sums(objects: Objects, digest: str) -> Sums:
    return Sums.from_tensors(objects.get_tensors(digest))


def store_sums(objects: Objects, sums: Sums) -> str:
    return objects.put_tensors(sums.to_tensors())


def blocks_of(frames: int) -> list[np.ndarray]:
    return np.array_split(np.arange(frames), min(BLOCKS, frames))


def summarise(session: Session, spec: TrainSpec, frames: EncodedFrames, relabel: Relabel | None = None) -> DomainSums:
    """One pass over the frames, in constant memory."""
    classes = spec.train.classes
    earlier = read_sums(session.store.objects, spec.extends).under(classes) if spec.extends else None
    weights = class_weights(frames.area() + (earlier.area if earlier else 0))

    def read(indices: list[int]) -> Iterator[tuple[Tensor, Tensor]]:
        for index, frame in zip(indices, frames.read(indices), strict=True):
            yield frame.features, relabel(frame) if relabel else frame.targets
            session.report(index + 1, len(frames), stage="reading frames")

    blocks = [Sums.of(classes, read(block.tolist()), weights) for block in blocks_of(len(frames))]
    return DomainSums(functools.reduce(Sums.plus, [*blocks, *filter(None, [earlier])]), blocks)


def save_summary(session: Session, spec: TrainSpec) -> Result:
    """As a job of its own. The total goes into the store, for the other domains; the blocks only to the next job."""
    summary = summarise(session, spec, encoded_frames(session, spec))
    blocks = {f"{session.job.key}/block {number}": block for number, block in enumerate(summary.blocks)}
    for name, block in blocks.items():
        write(f"{session.store.jobs}/{name}", serialize(block.to_tensors()))
    total = store_sums(session.store.objects, summary.total)
    return {"attachments": {STATISTICS: total}, "blocks": list(blocks)}


def _saved_summary(session: Session, saved: Result) -> DomainSums:
    blocks = (load(files.read_bytes(f"{session.store.jobs}/{name}")) for name in saved["blocks"])
    total = read_sums(session.store.objects, saved["attachments"][STATISTICS])
    return DomainSums(total, [Sums.from_tensors(block) for block in blocks])


def train(session: Session, spec: TrainSpec, start: Network | None, distillation: float = 0) -> Trained:
    """With `distillation`, the parent's answers are mixed into the labels at that weight."""
    assert spec.base
    objects, classes, frames = session.store.objects, spec.train.classes, encoded_frames(session, spec)
    relabel = _with_teacher(session, classes, start, distillation) if start and distillation else None
    summary = _saved_summary(session, spec.summary) if spec.summary else summarise(session, spec, frames, relabel)
    others = {name: read_sums(objects, digest) for name, digest in spec.pooled.items()}
    pooled = pool(summary.total, summary.blocks, others)
    borrowed = [name for name, flag in zip(classes, pooled.borrowed, strict=True) if flag]
    metrics: Json = {key: value for key, value in (("disputed", pooled.disputed), ("borrowed", borrowed)) if value}

    torch.manual_seed(spec.settings.seed)
    width = spec.base.architecture["width"]
    head = SegmentationHead(width, len(classes), min(RANK, width), CHANNELS)
    if start:
        parent = SegmentationHead.load(start, objects)
        head.decoder.inherit(parent.decoder, classes, start.classes)
    head.set_matrices(
        pooled.head, parent.matrices[1] if start else principal_components(summary.total, min(RANK, width))
    )
    head.to(session.hardware.device)
    save = saver(head, spec, classes, spec.parent.architecture["frames"] if spec.parent else 0)

    def reload(scratch: Objects) -> SharedExpert:
        return SharedExpert(save(scratch), scratch, session.hardware, frames.backbone)

    def prepare(index: int, frame: Encoded) -> tuple[Tensor, Tensor, Tensor]:
        prior, projected = head.project(frame.features[None])
        return prior[0], projected[0], relabel(frame) if relabel else frame.targets

    if start and spec.parent and not spec.validation and 1 < len(frames) <= FEW_FRAMES:
        before = score_expert(SharedExpert(start, objects, session.hardware, frames.backbone), spec.train)["miou"]
        after = _cross_validate(reload(Pending(objects.folder)), spec.train, summary, others)
        metrics["cross_validated"] = {"frames": len(frames), "before": before, "after": after}
    crops = CropSampler(frames, prepare, class_weights(summary.total.area), spec.settings)
    score = functools.partial(interim_score, reload, objects, spec.validation)
    facts = fit_decoder(session, head.decoder, crops, spec.settings, ~pooled.borrowed, score)
    statistics = spec.summary["attachments"] if spec.summary else {STATISTICS: store_sums(objects, summary.total)}
    return Trained(save(objects), facts, metrics, statistics, pooled.weights)


def _cross_validate(expert: SharedExpert, split: Split, summary: DomainSums, others: Mapping[str, Sums]) -> float:
    """The mIoU of a few frames, each under a head that did not see it. The decoder has not seen them either."""
    tally, head = Tally(split), expert.heads.own
    for indices, block in zip(blocks_of(len(split)), summary.blocks, strict=True):
        head.set_matrices(pool(summary.total.plus(block, -1), [], others).head, head.matrices[1])
        for _, truth, mask in predict_split(split, expert.predict, indices.tolist()):
            tally.add(truth, mask, expert.classes)
    return tally.result()["miou"]


def fit_decoder(
    session: Session,
    decoder: Decoder,
    crops: CropSampler,
    settings: TrainSettings,
    trained: Tensor,
    score: Callable[[], float] | None = None,
) -> Result:
    schedule = replace(DecoderSchedule.of(settings), hidden=decoder.hidden_weights())
    return fit(DecoderLoss(decoder, trained), crops.batches(), schedule, session, score=score)


def saver(
    head: SegmentationHead, spec: TrainSpec, classes: tuple[str, ...], parent_frames: int
) -> Callable[[Objects], Network]:
    """Call it before training. What it gives stores the head as it then is, averaged with its start."""
    initial = {name: tensor.clone() for name, tensor in head.state_dict().items() if tensor.is_floating_point()}
    share = PARENTS_SHARE * reliance(len(spec.train), parent_frames)
    architecture = {
        "outputs": len(spec.train.classes),
        "rank": head.outputs[1],
        "channels": head.decoder.residual.in_channels,
        "frames": max(len(spec.train), parent_frames),
    }

    def save(objects: Objects) -> Network:
        state = head.state_dict()
        state.update({name: state[name].lerp(tensor, share) for name, tensor in initial.items()})
        return Network(
            kind="head",
            architecture=architecture,
            classes=classes,
            preprocessing={"long_side": max(spec.working_size)},
            weights=objects.put_tensors(state),
            base=spec.base,
        )

    return save


def _with_teacher(session: Session, classes: Sequence[str], teacher: Network, weight: float) -> Relabel:
    """Cross-entropy with these targets is that with the labels, plus `weight` times the distillation loss."""
    device = session.hardware.device
    head = SegmentationHead.load(teacher, session.store.objects).to(device)
    pick = selection(classes, teacher.classes).to(device)

    @torch.no_grad()
    def relabel(frame: Encoded) -> Tensor:
        taught = head(to_batch([frame.image]).to(device), frame.features[None])[0].softmax(0)
        return (frame.targets + weight * torch.einsum("kj,jhw->khw", pick, taught)) / (1 + weight)

    return relabel
