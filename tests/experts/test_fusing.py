import pytest
import torch
from torch import nn

from cl_ray.core.hardware import CPU
from cl_ray.models.yolo.fusing import Fused


@pytest.mark.parametrize("activation", [nn.Identity(), nn.ReLU(), nn.SiLU(), nn.Hardswish(), nn.LeakyReLU(0.1)])
@pytest.mark.parametrize("geometry", [{}, {"stride": 2, "padding": 1}, {"groups": 8, "padding": 2, "dilation": 2}])
@torch.no_grad()
def test_one_step_gives_what_three_do_whatever_came_before(activation, geometry):
    torch.manual_seed(0)
    steps = nn.Sequential(nn.Conv2d(8, 16, 3, bias=False, **geometry), nn.BatchNorm2d(16, momentum=1), activation)
    steps(torch.randn(4, 8, 9, 9) + 1)
    used, fresh = Fused(*steps.eval()), Fused(*steps)
    dtype = CPU.dtype
    used.to(dtype)(torch.randn(3, 8, 40, 7, dtype=dtype))

    maps = torch.randn(1, 8, 11, 13)
    torch.testing.assert_close(used(maps.to(dtype)).float(), steps(maps), atol=0.05, rtol=0.02)
    assert torch.equal(used(maps.to(dtype)), fresh.to(dtype)(maps.to(dtype)))
