"""torchvision's Faster R-CNN on a timm encoder with a feature pyramid: the PSS paper's detection expert."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.ops import FeaturePyramidNetwork, box_convert
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from cl_ray import hardware
from cl_ray.config import ExpertSettings
from cl_ray.errors import ConfigError
from cl_ray.experts.base import inherit_rows
from cl_ray.experts.boxes import CONFIDENCE, Found
from cl_ray.experts.job import interim_score
from cl_ray.experts.segmentation.network import check_encoder, normalization
from cl_ray.hub import cached_first
from cl_ray.pixels import to_batch
from cl_ray.resizing import Letterbox, round_up
from cl_ray.results import Detection
from cl_ray.store import Network, Objects
from cl_ray.training.batches import Batch
from cl_ray.training.jobs import Result, Session
from cl_ray.training.lesson import Lesson
from cl_ray.training.loop import fit
from cl_ray.training.schedule import Schedule

EPOCHS, LEARNING_RATE, LONG_SIDE, STRIDE = 20, 2e-4, 640, 32


class Pyramid(nn.Module):
    out_channels = 256

    def __init__(self, encoder: str, pretrained: bool) -> None:
        super().__init__()
        options = {"features_only": True, "out_indices": (-4, -3, -2, -1), "pretrained": pretrained}
        self.encoder = cached_first(lambda: timm.create_model(encoder.removeprefix("tu-"), **options), encoder)
        self.pyramid = FeaturePyramidNetwork(
            self.encoder.feature_info.channels(), self.out_channels, LastLevelMaxPool()
        )

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.pyramid({str(level): maps for level, maps in enumerate(self.encoder(images))})


class Objective(nn.Module):
    def __init__(self, model: FasterRCNN) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Tensor:
        images = batch["images"].float() / 255
        boxes, labels = box_convert(batch["bboxes"], "cxcywh", "xyxy") * images.shape[-1], batch["cls"][:, 0].long() + 1
        targets = [
            {"boxes": boxes[own], "labels": labels[own]}
            for own in (batch["batch_idx"] == i for i in range(len(images)))
        ]
        return torch.stack([loss.float() for loss in self.model(list(images), targets).values()]).sum()


class FasterRcnnExpert:
    def __init__(self, network: Network, objects: Objects, precision: hardware.Precision = "auto") -> None:
        self.classes, self.long_side = network.classes, network.preprocessing["long_side"]
        self.model = _build(network.architecture, network.preprocessing, len(network.classes))
        self.model.load_state_dict(objects.get_tensors(network.weights))
        self.model.eval().to(hardware.default_device())

    @torch.inference_mode()
    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[list[Detection]]:
        results = []
        for letterbox in (Letterbox.of(frame, self.long_side, STRIDE) for frame in frames):
            (output,) = self.model(list(to_batch([letterbox.image]).to(hardware.default_device()) / 255))
            found = Found(output["boxes"], output["scores"], output["labels"] - 1)
            found = found.pick(found.scores >= (CONFIDENCE if confidence is None else confidence))
            results.append(found.to_frame(letterbox).named(self.classes))
        return results


def describe(expert: ExpertSettings) -> dict[str, Any]:
    _check(expert.encoder)
    return {"encoder": expert.encoder}


def train(session: Session, lesson: Lesson, start: Network | None) -> tuple[Network, Result]:
    from cl_ray.experts.yolo.augmentation import mosaics

    classes, settings, architecture = lesson.train.classes, lesson.settings, describe(lesson.expert)
    size = round_up(int(np.max(settings.image_size or LONG_SIDE)), STRIDE)
    preprocessing = {**normalization(lesson.expert), "long_side": size}
    torch.manual_seed(settings.seed)
    model = _build(architecture, preprocessing, len(classes), lesson.expert.pretrained and not start)
    if start:
        _inherit(model, classes, start, session.store.objects)

    def save(objects: Objects) -> Network:
        weights = objects.put_tensors(model.state_dict())
        return Network(
            kind="faster_rcnn", architecture=architecture, classes=classes, preprocessing=preprocessing, weights=weights
        )

    score = functools.partial(interim_score, save, session.store.objects, lesson.validation)
    schedule = Schedule.of(settings, len(lesson.train), LEARNING_RATE, epochs=EPOCHS)
    facts = fit(Objective(model), mosaics(lesson.train, settings, size, schedule.steps), schedule, session, score=score)
    return save(session.store.objects), facts


def _check(encoder: str) -> None:
    check_encoder(encoder)
    if not encoder.startswith("tu-"):
        raise ConfigError(f"expert.encoder: Faster R-CNN takes a timm encoder, such as tu-resnet101, not {encoder}.")


def _build(
    architecture: Mapping[str, Any], preprocessing: Mapping[str, Any], classes: int, pretrained: bool = False
) -> Any:
    _check(architecture["encoder"])
    # Frames arrive at their final size, and a minimum above the maximum leaves them so.
    sizes = {"min_size": 10**5, "max_size": round_up(preprocessing["long_side"], STRIDE)}
    colours = {"image_mean": preprocessing["mean"], "image_std": preprocessing["std"]}
    return FasterRCNN(
        Pyramid(architecture["encoder"], pretrained), classes + 1, box_score_thresh=0.001, **sizes, **colours
    )


def _inherit(model: FasterRCNN, classes: tuple[str, ...], start: Network, objects: Objects) -> None:
    state, own = objects.get_tensors(start.weights), model.state_dict()
    names, their_names = ("", *classes), ("", *start.classes)
    for key in (key for key in own if key.startswith("roi_heads.box_predictor.")):
        rows = inherit_rows(own[key].view(len(names), -1), names, state[key].view(len(their_names), -1), their_names)
        state[key] = rows.view_as(own[key])
    model.load_state_dict(state)
