"""Building, training, running and exporting a Faster R-CNN."""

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

from cl_ray.config import ExpertSettings
from cl_ray.core.boxes import CONFIDENCE
from cl_ray.core.errors import ConfigError
from cl_ray.core.hardware import Hardware
from cl_ray.core.pretrained import cached_first
from cl_ray.core.resizing import Letterbox, round_up
from cl_ray.core.results import Detection
from cl_ray.core.tensors import to_batch
from cl_ray.engine.batches import Batch
from cl_ray.engine.jobs import Session
from cl_ray.engine.loop import fit
from cl_ray.engine.schedule import Schedule
from cl_ray.graphs.tracing import GraphFolder, as_batch
from cl_ray.models.base import Json, Trained, TrainSpec, inherit_rows
from cl_ray.models.boxes import Found, graph_outputs
from cl_ray.models.scoring import interim_score
from cl_ray.models.smp.network import check_encoder, normalization
from cl_ray.store import Network, Objects

STRIDE = 32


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


class FasterRcnnLoss(nn.Module):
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
    def __init__(self, network: Network, objects: Objects, hardware: Hardware) -> None:
        self.classes, self.long_side = network.classes, network.preprocessing["long_side"]
        self.model = _build(network.architecture, network.preprocessing, len(network.classes))
        self.model.load_state_dict(objects.get_tensors(network.weights))
        self.device = hardware.device
        self.model.eval().to(self.device)

    @torch.inference_mode()
    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[list[Detection]]:
        results = []
        for letterbox in (Letterbox.of(frame, self.long_side, STRIDE) for frame in frames):
            (output,) = self.model(list(to_batch([letterbox.image]).to(self.device) / 255))
            found = Found(output["boxes"], output["scores"], output["labels"] - 1)
            found = found.pick(found.scores >= (CONFIDENCE if confidence is None else confidence))
            results.append(found.to_frame(letterbox).named(self.classes))
        return results


def describe(expert: ExpertSettings) -> dict[str, Any]:
    _check(expert.encoder)
    return {"encoder": expert.encoder}


def train(session: Session, spec: TrainSpec, start: Network | None) -> Trained:
    from cl_ray.models.yolo.augmentation import mosaics

    classes, settings, architecture = spec.train.classes, spec.settings, describe(spec.expert)
    size = round_up(int(np.max(settings.image_size or 0)), STRIDE)
    preprocessing = {**normalization(spec.expert), "long_side": size}
    torch.manual_seed(settings.seed)
    model = _build(architecture, preprocessing, len(classes), spec.expert.pretrained and not start)
    if start:
        _inherit(model, classes, start, session.store.objects)

    def save(objects: Objects) -> Network:
        weights = objects.put_tensors(model.state_dict())
        return Network(
            kind="faster_rcnn", architecture=architecture, classes=classes, preprocessing=preprocessing, weights=weights
        )

    def reload(objects: Objects) -> FasterRcnnExpert:
        return FasterRcnnExpert(save(objects), objects, session.hardware)

    score = functools.partial(interim_score, reload, session.store.objects, spec.validation)
    schedule = Schedule.of(settings)
    facts = fit(
        FasterRcnnLoss(model), mosaics(spec.train, settings, size, schedule.steps), schedule, session, score=score
    )
    return Trained(save(session.store.objects), facts)


class FasterRcnnGraph(nn.Module):
    def __init__(self, expert: Any) -> None:
        super().__init__()
        self.model = expert.model

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        (output,) = self.model([as_batch(image)[0].float() / 255])
        return tuple(Found(output["boxes"], output["scores"], output["labels"] - 1))


def export(expert: FasterRcnnExpert, graphs: GraphFolder, name: str) -> Json:
    # It works out its pyramid's scales from the first image that it meets, so that must be of a real size.
    long, short = (round_up(side, STRIDE) for side in (expert.long_side, expert.long_side // 2))
    sizes = (long, short), (short, long)
    file = graphs.write(f"experts/{name}.onnx", FasterRcnnGraph(expert), sizes, graph_outputs(1))
    heads = [{"classes": expert.classes}]
    return {"detectors": [{"file": file, "long_side": expert.long_side, "stride": STRIDE, "heads": heads}]}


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
