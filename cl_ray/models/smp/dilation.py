"""DeepLabV3+'s pyramid is dilated about as widely as its feature maps are large, and a CPU takes its slowest path."""

import torch
from torch import Tensor, nn


class WideDepthwise(nn.Conv2d):
    """The same 3x3 convolution, without the taps that could only ever see padding."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.device.type != "cpu" or torch.jit.is_tracing():  # A trace would freeze the choice of taps.
            return super().forward(maps)
        high, wide = (reach if reach < side else 0 for reach, side in zip(self.dilation, maps.shape[2:], strict=True))
        rows, columns = (slice(None) if reach else slice(1, 2) for reach in (high, wide))
        if not torch.is_grad_enabled():
            # Padding by hand suits the fast kernel, but would cost a backward pass more than it saves.
            maps, high, wide = nn.functional.pad(maps, (wide, wide, high, high)), 0, 0
        weight = self.weight[:, :, rows, columns]
        return nn.functional.conv2d(maps, weight, self.bias, 1, (high, wide), self.dilation, self.groups)


def trim_dilations(decoder: nn.Module) -> None:
    for layer in (layer for layer in decoder.modules() if type(layer) is nn.Conv2d):
        keeps_size = (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), layer.dilation)
        if keeps_size and layer.groups == layer.in_channels and min(layer.dilation) > 1:
            layer.__class__ = WideDepthwise
