"""What is learned, and how."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from cl_ray.config.base import DataLocation, Settings, Weights
from cl_ray.config.data import DataSpec
from cl_ray.config.specialists import Depth, SpecialistSettings

Side = Annotated[int, Field(ge=32, le=8192)]
Share = Annotated[float, Field(ge=0, le=1)]


class ExpertSettings(Settings):
    arch: str | None = None
    """Segmentation: `shared`, the default in a new store, or an smp architecture such as `deeplabv3plus`. Detection:
    `yolo`, the default, or `faster_rcnn`."""
    encoder: str = "tu-resnet18"
    """For `shared`, one of timm's vision transformers; its default is DINOv2-S. Otherwise an smp encoder, and for
    Faster R-CNN one of those from timm, whose names start with `tu-`."""
    options: dict[str, JsonValue] = {}
    """Further arguments of the smp architecture, such as `encoder_output_stride`."""
    pretrained: bool = True
    """Start the encoder from its pretrained weights."""
    max_size: Side = 1024
    """Segmentation works at the training frames' own size, up to this long side. For `shared` the default is
    644, and less is faster."""
    mean: tuple[float, float, float] | None = None
    """RGB means that an adopted model expects, on a scale of 0 to 1. Default: its encoder's."""
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """RGB deviations that an adopted model expects."""
    weights: Weights | None = None
    """The YOLO base: a checkpoint, or a name that Ultralytics fetches. Default: the store's, or `yolo11n.pt`."""
    depth: Depth = "neck"
    """Where a YOLO condition expert's private copy of the base begins."""


class TrainSettings(Settings):
    steps: PositiveInt | None = None
    """Optimiser steps. Default: for `shared` they grow with the data, and for other segmentation 500."""
    epochs: PositiveInt | None = None
    """Passes over the data, in place of `steps`. Default: 20 for detection."""
    batch_size: PositiveInt = 8
    """Images per step, over all workers. For `shared` the default is 12 crops."""
    image_size: Side | tuple[Side, Side] | None = None
    """Segmentation: the crop, as a side or [width, height]; default 8 patches for `shared`, and otherwise about half
    the frame. Detection: the long side; default the store's, or 640."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """SGD has Nesterov momentum 0.937. With AdamW, a shared expert's hidden convolutions take Muon's steps."""
    lr: PositiveFloat | None = None
    """The peak learning rate. The default depends on the task and the optimiser. In an smp network it is the
    encoder's: the decoder takes 5 times as much, and the classifier 10."""
    weight_decay: NonNegativeFloat = 0.0005
    """Applies to weights, not to biases or normalisation. For `shared` the default is 0.05."""
    warmup: Share = 0.05
    """The share of the steps over which the rate rises."""
    average: bool = True
    """Keep a moving average of the weights, not the last step's."""
    jitter: Share = 0.3
    """Segmentation: the strength of brightness, contrast and colour changes."""
    mosaic: Share = 1.0
    """YOLO: the chance that an image is a mosaic of four."""
    mixup: Share = 0.0
    """YOLO: the chance that two images are blended."""
    close_mosaic: Share = 0.5
    """YOLO: the last share of the steps, which has neither mosaic nor mixup."""
    seed: NonNegativeInt = 0
    """Seeds the new weights, the order of the data and the augmentation."""

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("give steps or epochs, not both")
        return self


class RouterSettings(Settings):
    kind: Literal["statistics", "autoencoder"] = "statistics"
    """Fixed for the store's life."""
    steps: PositiveInt = 1000
    """An autoencoder stops here if its loss has not reached 0.002."""


class Domain(DataSpec):
    init: str = "nearest"
    """What the expert starts from: `pretrained`, a domain's name, or the `nearest` expert already in the store."""
    adopt: Weights | None = None
    """A finished model to use as the expert, unchanged."""
    base_data: DataLocation | None = None
    """Detection: labelled data of the base's classes. It measures forgetting and is never trained on."""
    expert: ExpertSettings = ExpertSettings()
    train: TrainSettings = TrainSettings()


class NewClass(DataSpec):
    data: DataLocation = ""
    """A folder, a zip file or a URI. Only `--extend` with more negatives can do without."""
    negatives: DataLocation | None = None
    """Ordinary, unlabelled frames or video from your cameras."""
    base_data: DataLocation | None = None
    """Labelled data of the base's classes. It measures forgetting and is never trained on."""
    specialist: SpecialistSettings = SpecialistSettings()
    train: TrainSettings = TrainSettings()
