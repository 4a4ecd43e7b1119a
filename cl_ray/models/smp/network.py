"""Building an smp model from a description, which may come from a store and so is checked first."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import segmentation_models_pytorch as smp
import timm
from torch import Tensor, nn

from cl_ray.config import ExpertSettings
from cl_ray.core.errors import ConfigError, choices
from cl_ray.core.pretrained import cached_first
from cl_ray.core.tensors import IMAGENET, Normalize
from cl_ray.models.smp.dilation import trim_dilations

# Other keywords would reach timm, where some name files to unpickle.
_TIMM_OPTIONS = {"img_size", "dynamic_img_size"}
_SET_BY_US = {"self", "kwargs", "encoder_name", "encoder_weights", "in_channels", "classes", "activation"}


class Segmenter(nn.Module):
    def __init__(
        self, architecture: Mapping[str, Any], preprocessing: Mapping[str, Any], pretrained: bool = False
    ) -> None:
        super().__init__()
        self.normalize = Normalize(preprocessing["mean"], preprocessing["std"])
        self.smp = _build(**architecture, pretrained=pretrained)
        self.stride = self.smp.encoder.output_stride
        if preprocessing["long_side"]:
            trim_dilations(self.smp.decoder)
            # Our own models leave the last upsampling to whoever knows the size wanted.
            for name, layer in self.smp.segmentation_head.named_children():
                if isinstance(layer, nn.Upsample):
                    setattr(self.smp.segmentation_head, name, nn.Identity())

    def forward(self, images: Tensor) -> Tensor:
        """uint8 (N, 3, H, W), both sides multiples of `stride`, to logits (N, classes, H / s, W / s)."""
        return self.smp.segmentation_head(self.smp.decoder(self.smp.encoder(self.normalize(images))))


def describe(expert: ExpertSettings, outputs: int) -> dict[str, Any]:
    arch = (expert.arch or "deeplabv3plus").lower()
    check(arch, expert.encoder, expert.options)
    return {"arch": arch, "encoder": expert.encoder, "options": expert.options, "outputs": outputs}


def normalization(expert: ExpertSettings) -> dict[str, Any]:
    own = IMAGENET
    if expert.encoder.startswith("tu-") and (config := timm.models.get_pretrained_cfg(expert.encoder[3:])):
        own = {"mean": config.mean, "std": config.std}
    elif not expert.encoder.startswith("tu-") and not (expert.mean and expert.std) and expert.pretrained:
        own = cached_first(lambda: smp.encoders.get_preprocessing_params(expert.encoder), expert.encoder)
    return {"mean": list(expert.mean or own["mean"]), "std": list(expert.std or own["std"])}


def check(arch: str, encoder: str, options: Mapping[str, Any]) -> None:
    if arch not in (architectures := smp.MODEL_ARCHITECTURES_MAPPING):
        raise ConfigError(f"expert.arch: {arch!r} is no segmentation architecture. {choices(arch, architectures)}")
    check_encoder(encoder)
    allowed = sorted(set(inspect.signature(architectures[arch].__init__).parameters) - _SET_BY_US | _TIMM_OPTIONS)
    for option in options.keys() - allowed:
        raise ConfigError(f"expert.options: {arch} takes no {option!r}. {choices(option, allowed)}")


def check_encoder(encoder: str) -> None:
    is_timm = re.fullmatch(r"tu-[\w.]+", encoder) and timm.is_model(encoder[3:])
    if not (is_timm or encoder in smp.encoders.get_encoder_names()):
        known = [*smp.encoders.get_encoder_names(), *(f"tu-{name}" for name in timm.list_models())]
        advice = choices(encoder, known)
        hint = advice if advice.startswith("Did") else "Use an smp encoder, or tu- and a timm model, as in tu-resnet18."
        raise ConfigError(f"expert.encoder: {encoder!r} is unknown. {hint}")


def _build(arch: str, encoder: str, options: Mapping[str, Any], outputs: int, pretrained: bool) -> Any:
    check(arch, encoder, options)
    weights = (True if encoder.startswith("tu-") else "imagenet") if pretrained else None
    try:
        return cached_first(lambda: smp.create_model(arch, encoder, weights, classes=outputs, **options), encoder)
    except (ValueError, TypeError, KeyError, RuntimeError, AssertionError) as error:
        raise ConfigError(f"expert: {arch} cannot be built on {encoder}: {error}") from error
