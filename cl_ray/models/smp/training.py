"""Training a segmentation expert."""

import functools
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from cl_ray.data import IGNORE
from cl_ray.engine.batches import Batch
from cl_ray.engine.jobs import Session
from cl_ray.engine.loop import fit
from cl_ray.engine.schedule import Schedule
from cl_ray.models.base import Trained, TrainSpec, inherit_rows
from cl_ray.models.scoring import interim_score
from cl_ray.models.smp.augmentation import crops
from cl_ray.models.smp.expert import SmpExpert
from cl_ray.models.smp.network import Segmenter, describe, normalization
from cl_ray.store import Network, Objects

DECODER_BOOST, CLASSIFIER_BOOST = 5, 10
"""At the encoder's rate, rare classes take hundreds of steps to appear at all."""


class SegmentationLoss(nn.Module):
    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, batch: Batch) -> Tensor:
        return mask_loss(self.segmenter(batch["images"]), batch["masks"])


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy, plus a soft Dice term in which a rare class weighs as much as it does in mIoU."""
    logits = nn.functional.interpolate(logits.float().contiguous(), masks.shape[1:], mode="bilinear")
    log_chances = logits.log_softmax(1)
    truth = masks[:, None] == torch.arange(logits.shape[1], device=masks.device).view(1, -1, 1, 1)
    labelled = (masks != IGNORE)[:, None]
    entropy = -(log_chances * truth).sum() / labelled.sum().clamp(min=1)
    chances, area = log_chances.exp() * labelled, truth.sum((0, 2, 3))
    dice = 2 * (chances * truth).sum((0, 2, 3)) / (chances.sum((0, 2, 3)) + area).clamp(min=1)
    return entropy + ((1 - dice) * (area > 0)).sum() / (area > 0).sum().clamp(min=1)


def train(
    session: Session,
    spec: TrainSpec,
    start: Network | None,
    objective: Callable[[Segmenter], nn.Module] = SegmentationLoss,
) -> Trained:
    classes, settings = spec.train.classes, spec.settings
    architecture = {**start.architecture, "outputs": len(classes)} if start else describe(spec.expert, len(classes))
    colours = start.preprocessing if start else normalization(spec.expert)
    preprocessing = {**colours, "long_side": max(spec.working_size)}
    torch.manual_seed(settings.seed)
    segmenter = Segmenter(architecture, preprocessing, pretrained=spec.expert.pretrained and not start)
    if start:
        _inherit(segmenter, classes, start, session.store.objects)

    def save(objects: Objects) -> Network:
        weights = objects.put_tensors(segmenter.smp.state_dict())
        return Network(
            kind="smp", architecture=architecture, classes=classes, preprocessing=preprocessing, weights=weights
        )

    def reload(objects: Objects) -> SmpExpert:
        return SmpExpert(save(objects), objects, session.hardware)

    score = functools.partial(interim_score, reload, session.store.objects, spec.validation)
    boosts = {segmenter.smp.decoder: DECODER_BOOST, segmenter.smp.segmentation_head: CLASSIFIER_BOOST}
    schedule = replace(Schedule.of(settings), boosts=boosts)
    facts = fit(objective(segmenter), crops(spec.train, settings, spec.working_size), schedule, session, score=score)
    return Trained(save(session.store.objects), facts)


def _inherit(segmenter: Segmenter, classes: tuple[str, ...], start: Network, objects: Objects) -> None:
    state, own = objects.get_tensors(start.weights), segmenter.smp.state_dict()
    classifier = [
        name for name, layer in segmenter.smp.segmentation_head.named_modules() if isinstance(layer, nn.Conv2d)
    ]
    for key in (f"segmentation_head.{classifier[-1]}.{part}" for part in ("weight", "bias")):
        # An adopted binary model has one row, for the second class.
        state[key] = inherit_rows(own[key], classes, state[key], start.classes[-len(state[key]) :])
    segmenter.smp.load_state_dict(state)
