import copy

import pytest
import torch
from torch import nn

from cl_ray.models.smp.dilation import WideDepthwise, trim_dilations


@pytest.mark.parametrize("size", [(1, 1), (12, 12), (12, 13), (13, 5), (30, 22)])
def test_a_trimmed_convolution_has_the_same_outputs_and_gradients(size):
    stock = nn.Conv2d(4, 4, 3, padding=12, dilation=12, groups=4)
    trim_dilations(trimmed := copy.deepcopy(stock))
    assert isinstance(trimmed, WideDepthwise)
    maps = torch.randn(2, 4, *size, requires_grad=True)
    with torch.no_grad():
        torch.testing.assert_close(trimmed(maps), stock(maps))
    ours, theirs = (torch.autograd.grad(c(maps).square().mean(), (maps, c.weight)) for c in (trimmed, stock))
    torch.testing.assert_close(ours, theirs)
