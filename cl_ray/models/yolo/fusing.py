"""A convolution, its BatchNorm and its activation as one step: small networks spend their time between them."""

import torch
from torch import Tensor, nn

_ONEDNN_NAMES = {nn.Identity: "none", nn.ReLU: "relu", nn.SiLU: "swish", nn.Hardswish: "hardswish"}


class Fused(nn.Module):
    """For inference alone. Folding BatchNorm in also leaves no statistics that could drift."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, activation: nn.Module) -> None:
        super().__init__()
        self.conv, self.activation = nn.utils.fuse_conv_bn_eval(conv, norm), activation
        self._packed: Tensor | None = None

    def forward(self, maps: Tensor) -> Tensor:
        conv, name = self.conv, _ONEDNN_NAMES.get(type(self.activation))
        if not (name and maps.is_cpu and conv.weight.dtype == torch.bfloat16):
            return self.activation(conv(maps))
        # These are the kernels that torch.compile would pick, without its minute of compiling.
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_convolution_weight(conv.weight.data, *geometry, maps.shape)
        return torch.ops.mkldnn._convolution_pointwise.default(maps, self._packed, conv.bias, *geometry, name, [], "")
