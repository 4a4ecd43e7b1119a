"""Checking a YOLO description before it is built: Ultralytics evaluates the strings in one."""

import re
from collections.abc import Mapping
from typing import Any

from cl_ray.core.errors import ClRayError, ConfigError
from cl_ray.store import Network

KEYS = (
    "nc",
    "scale",
    "scales",
    "depth_multiple",
    "width_multiple",
    "reg_max",
    "end2end",
    "activation",
    "backbone",
    "head",
)
_LAYERS = {
    *("Conv", "DWConv", "GhostConv", "C2", "C2f", "C3", "C3k2", "C3Ghost", "A2C2f"),
    *("SPP", "SPPF", "C2PSA", "Concat", "nn.Upsample", "Detect"),
}
_WORDS = {"nc", "None", "nearest", "bilinear"}
_ACTIVATION = re.compile(r"(torch\.)?nn\.(SiLU|ReLU6?|LeakyReLU|Hardswish|GELU|Mish)\([\d.]*\)")


def check(description: Mapping[str, Any], origin: str) -> None:
    if (activation := description.get("activation")) and not _ACTIVATION.fullmatch(str(activation)):
        raise ClRayError(f"{origin} names the activation {activation!r}, which cl-ray does not build.")
    for _, _, layer, arguments in (*description["backbone"], *description["head"]):
        if layer not in _LAYERS:
            raise ClRayError(f"{origin} has a layer {layer!r}. cl-ray builds YOLOv8, YOLO11 and YOLO26 detectors.")
        for argument in arguments:
            if not (
                argument is None or isinstance(argument, int | float) or str(argument) in _WORDS or _numbers(argument)
            ):
                raise ClRayError(f"{origin} gives its {layer} layer the argument {argument!r}, which is not a number.")


def _numbers(argument: Any) -> bool:
    return isinstance(argument, list) and all(isinstance(item, int | float) for item in argument)


def first_layer(base: Network, depth: str | int) -> int:
    backbone, rest = (len(base.architecture["model"][part]) for part in ("backbone", "head"))
    head = backbone + rest - 1
    layer = {"head": head, "neck": backbone, "all": 0}[depth] if isinstance(depth, str) else depth
    if layer > head:
        raise ConfigError(f"depth: there is no layer {depth}; this detector's head is layer {head}.")
    return layer
