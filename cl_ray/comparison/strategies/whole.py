"""A detector that was retrained whole. It is stored as a branch that owns every layer, and needs no base to run."""

import torch
from torch import Tensor

from cl_ray import hardware
from cl_ray.experts.yolo.expert import YoloExpert
from cl_ray.experts.yolo.network import Raw


class WholeDetector(YoloExpert):
    @torch.inference_mode()
    def raw(self, images: Tensor) -> list[Raw]:
        # In the base's place too: all of its classes are the branch's, so nothing of that copy is kept.
        return [self.branches[0](self.detector.maps(images.to(hardware.default_device()), 0))] * 2
