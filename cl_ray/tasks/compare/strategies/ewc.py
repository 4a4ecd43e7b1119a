"""Elastic Weight Consolidation: a weight is held to its old value as firmly as the old data depends on it."""

from dataclasses import replace

import torch
from torch import Tensor

from cl_ray.config import TrainSettings
from cl_ray.core.hardware import Hardware
from cl_ray.core.resizing import round_up
from cl_ray.data.examples import Split
from cl_ray.engine.batches import Batch
from cl_ray.engine.jobs import Session
from cl_ray.models.yolo.augmentation import mosaics
from cl_ray.models.yolo.branch import Branch
from cl_ray.models.yolo.training import BranchLoss

MOST_PAIRS = 256


class Ewc(BranchLoss):
    def __init__(self, branch: Branch, session: Session, weight: float, old: Split) -> None:
        super().__init__(branch, session)
        self.weight = weight
        self.anchors = [parameter.detach().clone() for parameter in branch.parameters()]
        self.importance = self._fisher(replace(old, classes=branch.classes), session.hardware)

    def forward(self, batch: Batch) -> Tensor:
        held = zip(self.branch.parameters(), self.anchors, self.importance, strict=True)
        penalty = torch.stack([(fisher * (now - before).square()).sum() for now, before, fisher in held]).sum()
        return super().forward(batch) + self.weight / 2 * penalty

    def _fisher(self, old: Split, hardware: Hardware) -> list[Tensor]:
        """The diagonal of the empirical Fisher information, from pairs of frames: the smallest batches that we make."""
        pairs, stride = min(MOST_PAIRS, -(-len(old) // 2)), max(self.branch.head.strides)
        size = round_up(self.branch.base.preprocessing["long_side"], stride)
        batches = mosaics(old, TrainSettings(batch_size=2, mosaic=0), size, pairs)
        fisher, device = [torch.zeros_like(anchor) for anchor in self.anchors], hardware.device
        self.eval()
        for step in range(pairs):
            with hardware.autocast():
                loss = super().forward({name: tensor.to(device) for name, tensor in batches.at(step).items()})
            gradients = torch.autograd.grad(loss, list(self.branch.parameters()), materialize_grads=True)
            for total, gradient in zip(fisher, gradients, strict=True):
                total.addcmul_(gradient, gradient, value=1 / (2 * pairs))
        return fisher
