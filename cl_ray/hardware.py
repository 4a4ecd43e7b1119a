"""The device, and the fastest number format that it has natively."""

from collections.abc import Collection
from typing import Literal

import torch
from torch import nn

Precision = Literal["auto", "fp32"]


def default_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def training_dtype(device: torch.device) -> torch.dtype:
    """Emulated bf16 is slower than fp32, so only native support counts."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def inference_dtype(device: torch.device, precision: Precision) -> torch.dtype:
    return torch.float32 if precision == "fp32" else training_dtype(device)


def narrow(module: nn.Module, dtype: torch.dtype, except_for: Collection[nn.Module] = ()) -> None:
    """Cast for inference. BatchNorm takes narrow inputs with its own statistics whole, so it keeps them."""
    for part in module.modules():
        if not isinstance(part, nn.BatchNorm2d) and part not in except_for:
            for tensor in (*part.parameters(recurse=False), *part.buffers(recurse=False)):
                if tensor.is_floating_point():
                    tensor.data = tensor.data.to(dtype)


def channels_last(module: nn.Module, device: torch.device) -> None:
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
