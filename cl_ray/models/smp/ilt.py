"""ILT: the encoder stays as the previous step left it, and the previous decoder's answers are distilled."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from cl_ray.engine.batches import Batch
from cl_ray.models.smp.network import Segmenter
from cl_ray.models.smp.training import mask_loss


class Ilt(nn.Module):
    def __init__(self, segmenter: Segmenter, weight: float, known: int) -> None:
        """The first `known` classes are those that the previous network had learned."""
        super().__init__()
        self.segmenter, self.weight, self.known = segmenter, weight, known
        segmenter.smp.encoder.requires_grad_(False)
        self.teacher = copy.deepcopy(nn.Sequential(segmenter.smp.decoder, segmenter.smp.segmentation_head))
        self.teacher.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.segmenter.smp.encoder.eval()
        self.teacher.eval()
        return self

    def forward(self, batch: Batch) -> Tensor:
        model = self.segmenter.smp
        with torch.no_grad():
            features = model.encoder(self.segmenter.normalize(batch["images"]))
            taught = self.teacher(features)
        logits = model.segmentation_head(model.decoder(features))
        own, theirs = (each[:, : self.known].float().log_softmax(1) for each in (logits, taught))
        return mask_loss(logits, batch["masks"]) + self.weight * (theirs.exp() * (theirs - own)).sum(1).mean()
