"""Learning without Forgetting: on the new frames, the old classes' scores and boxes are held to what they were."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from cl_ray.engine.batches import Batch
from cl_ray.engine.jobs import Session
from cl_ray.models.yolo.branch import Branch
from cl_ray.models.yolo.network import Raw
from cl_ray.models.yolo.training import BranchLoss


class Lwf(BranchLoss):
    def __init__(self, branch: Branch, session: Session, weight: float, known: int) -> None:
        """`branch` owns all layers, and its first `known` classes are the old ones."""
        super().__init__(branch, session)
        self.weight, self.known = weight, known
        self.teacher = copy.deepcopy(branch).requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teacher.eval()
        return self

    def forward(self, batch: Batch) -> Tensor:
        raw = self.outputs(batch["images"])
        with torch.no_grad():
            taught = self.teacher(self.base.maps(batch["images"], 0))
        return self.loss(raw, batch) + self.weight * self.drift(raw, taught)

    def drift(self, raw: Raw, taught: Raw) -> Tensor:
        """Summed over the images, as the detection loss is. A box counts as far as the teacher saw an object there."""
        own, theirs = (each.scores[:, : self.known].float() for each in (raw, taught))
        chances, entropy = theirs.sigmoid(), nn.functional.binary_cross_entropy_with_logits
        scores = (entropy(own, chances, reduction="none") - entropy(theirs, chances, reduction="none")).sum()
        sides, their_sides = (self.branch.head.distances(each.boxes.float().mT.flatten(0, 1)) for each in (raw, taught))
        shifts = nn.functional.smooth_l1_loss(sides.float(), their_sides.float(), reduction="none").mean(1)
        return scores + (chances.amax(1).flatten() * shifts).sum()
