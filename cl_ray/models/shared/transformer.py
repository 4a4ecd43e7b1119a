"""timm's vision transformers as feature extractors for frames of any size."""

import re
from collections.abc import Mapping
from typing import Any

import timm
import torch
from torch import Tensor, nn

from cl_ray.core.errors import ConfigError, choices
from cl_ray.core.hardware import Hardware
from cl_ray.core.pretrained import cached_first
from cl_ray.core.tensors import Normalize, cast_for_inference
from cl_ray.models.shared.defaults import ENCODER
from cl_ray.store import Network, Objects

TAPS = 4
"""The features are the outputs of this many blocks, evenly spaced up to the last."""


def store_backbone(encoder: str, pretrained: bool, objects: Objects) -> Network:
    torch.manual_seed(0)
    model = _create(encoder, pretrained)
    depth, config = len(model.blocks), model.pretrained_cfg
    blocks = sorted({-(-depth * tap // TAPS) - 1 for tap in range(1, TAPS + 1)})
    architecture = {
        "encoder": encoder,
        "pretrained": pretrained,
        "blocks": blocks,
        "patch": model.patch_embed.patch_size[0],
        "width": len(blocks) * model.embed_dim,
    }
    return Network(
        kind="shared",
        architecture=architecture,
        classes=(),
        preprocessing={"mean": list(config["mean"]), "std": list(config["std"])},
        weights=objects.put_tensors(model.state_dict()),
    )


class Transformer(nn.Module):
    def __init__(self, network: Network, state: Mapping[str, Tensor], hardware: Hardware) -> None:
        super().__init__()
        self.blocks, self.patch = network.architecture["blocks"], network.architecture["patch"]
        self.dtype = hardware.dtype
        self.normalize = Normalize(**network.preprocessing)
        self.vit = _create(network.architecture["encoder"], pretrained=False, initialised=False)
        self.vit.load_state_dict(state)
        _resample_positions_plainly(self.vit)
        cast_for_inference(self.vit, self.dtype)
        self.eval().requires_grad_(False).to(hardware.device)

    def forward(self, images: Tensor) -> Tensor:
        """uint8 (N, 3, H, W), both sides multiples of `patch`, to fp32 (N, H / patch, W / patch, width)."""
        inputs = self.normalize(images).to(self.dtype)
        taps = self.vit.forward_intermediates(inputs, self.blocks, norm=True, output_fmt="NLC", intermediates_only=True)
        rows, columns = images.shape[2] // self.patch, images.shape[3] // self.patch
        return torch.cat(taps, 2).float().reshape(images.shape[0], rows, columns, -1)


def _create(encoder: str, pretrained: bool, initialised: bool = True) -> Any:
    name = encoder.removeprefix("tu-")
    advice = f"Use one of timm's vision transformers, such as {ENCODER}, or set expert.arch=deeplabv3plus."
    # A store names its encoder too, and timm would follow a name with a colon to a hub or a folder.
    if not (re.fullmatch(r"[\w.]+", name) and timm.is_model(name)):
        hint = choices(name, timm.list_models(module=["vision_transformer", "eva"]))
        raise ConfigError(f"expert.encoder: {encoder!r} is unknown. {hint if hint.startswith('Did') else advice}")
    refusal = ConfigError(f"expert.encoder: {encoder} is no plain vision transformer, so it cannot be shared. {advice}")
    if not timm.models.is_model_in_modules(name, ["vision_transformer", "deit", "eva"]):
        raise refusal
    # Random weights that are about to be replaced take a second to draw.
    options = {} if initialised or timm.models.is_model_in_modules(name, ["eva"]) else {"weight_init": "skip"}
    try:
        return cached_first(
            lambda: timm.create_model(name, pretrained=pretrained, num_classes=0, dynamic_img_size=True, **options),
            name,
        )
    except (TypeError, AssertionError, RuntimeError) as error:
        raise ConfigError(f"expert.encoder: {encoder} cannot be built for frames of any size: {error}") from error


def _resample_positions_plainly(vit: Any) -> None:
    """timm resamples its position embeddings with an antialiasing that ONNX lacks, so add them ourselves."""
    if type(vit) is not timm.models.VisionTransformer or vit.pos_embed is None:
        return
    positions, vit.pos_embed = vit.pos_embed.data, None
    for token in () if vit.no_embed_class else (vit.cls_token, vit.reg_token):
        if token is not None:
            token.data += positions[:, : token.shape[1]]
            positions = positions[:, token.shape[1] :]
    vit.patch_embed.register_buffer("positions", positions.unflatten(1, vit.patch_embed.grid_size).permute(0, 3, 1, 2))

    def add_positions(layer: Any, inputs: Any, patches: Tensor) -> Tensor:
        grid = patches.shape[1], patches.shape[2]
        resampled = nn.functional.interpolate(layer.positions.float(), grid, mode="bicubic")
        return (patches + resampled.permute(0, 2, 3, 1).to(patches.dtype)).contiguous()

    vit.patch_embed.register_forward_hook(add_positions)
