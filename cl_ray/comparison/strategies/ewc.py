"""Elastic Weight Consolidation: a weight is held to its old value as firmly as the old data depends on it."""

from dataclasses import replace

import torch
from torch import Tensor

from cl_ray import hardware
from cl_ray.config import TrainSettings
from cl_ray.experts.job import assess
from cl_ray.experts.yolo.augmentation import mosaics
from cl_ray.experts.yolo.branch import Branch
from cl_ray.experts.yolo.training import Objective, train
from cl_ray.resizing import round_up
from cl_ray.store import Network, Objects
from cl_ray.training.batches import Batch
from cl_ray.training.jobs import Result, Session
from cl_ray.training.lesson import Lesson, Split

MOST_PAIRS = 256


class Ewc(Objective):
    def __init__(self, branch: Branch, objects: Objects, weight: float, old: Split) -> None:
        super().__init__(branch, objects)
        self.weight = weight
        self.anchors = [parameter.detach().clone() for parameter in branch.parameters()]
        self.importance = self._fisher(replace(old, classes=branch.classes))

    def forward(self, batch: Batch) -> Tensor:
        held = zip(self.branch.parameters(), self.anchors, self.importance, strict=True)
        penalty = torch.stack([(fisher * (now - before).square()).sum() for now, before, fisher in held]).sum()
        return super().forward(batch) + self.weight / 2 * penalty

    def _fisher(self, old: Split) -> list[Tensor]:
        """The diagonal of the empirical Fisher information, from pairs of frames: the smallest batches that we make."""
        pairs, stride = min(MOST_PAIRS, -(-len(old) // 2)), max(self.branch.head.strides)
        size = round_up(self.branch.base.preprocessing["long_side"], stride)
        batches = mosaics(old, TrainSettings(batch_size=2, mosaic=0), size, pairs)
        fisher, device = [torch.zeros_like(anchor) for anchor in self.anchors], hardware.default_device()
        dtype = hardware.training_dtype(device)
        self.eval()
        for step in range(pairs):
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                loss = super().forward({name: tensor.to(device) for name, tensor in batches.at(step).items()})
            gradients = torch.autograd.grad(loss, list(self.branch.parameters()), materialize_grads=True)
            torch._foreach_addcmul_(fisher, gradients, gradients, value=1 / (2 * pairs))
        return fisher


def learn(session: Session, lesson: Lesson, weight: float, old: Split, start: Result | None = None) -> Result:
    previous = Network.model_validate(start["network"]) if start else None
    network, facts = train(session, lesson, previous, lambda branch, objects: Ewc(branch, objects, weight, old))
    return {**assess(session, network, None), "facts": facts}
