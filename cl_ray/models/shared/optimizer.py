"""The decoder's optimiser: Muon on its hidden convolutions, and AdamW on the rest.

In a run of a few hundred steps that gains about 0.6 mIoU over AdamW alone. Torch's own Muon takes no convolutions,
and computes in bf16, which most processors only emulate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from cl_ray.engine.schedule import Schedule

MOMENTUM = 0.9
DECAY_SHARE = 0.7
"""The rate stays at its peak, and falls over this last share of the steps."""


@dataclass(frozen=True)
class DecoderSchedule(Schedule):
    hidden: Sequence[Tensor] = ()
    """The weights that take Muon's steps."""

    def rate(self, step: int) -> float:
        rising, falling = (step + 1) / (self.warmup * self.steps + 1), (1 - step / self.steps) / DECAY_SHARE
        return self.lr * min(rising, 1, falling)

    def build(self, module: nn.Module) -> torch.optim.Optimizer:
        if self.optimizer != "adamw":
            return super().build(module)
        rest = [each for each in module.parameters() if all(each is not weight for weight in self.hidden)]
        groups = [{"params": list(self.hidden), "boost": 1}, {"params": rest, "boost": 1}]
        return Muon(groups, self.lr, betas=(0.9, 0.99), weight_decay=self.weight_decay, foreach=True)


class Muon(torch.optim.AdamW):
    """Muon for the first group of parameters, and AdamW for the others."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in (each for each in group["params"] if each.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.mul_(MOMENTUM).add_(weight.grad)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(_orthogonalised(weight.grad + MOMENTUM * momentum), alpha=group["lr"])
            # AdamW passes over what has no gradient, and expects a count of steps in all that it loads.
            weight.grad = None
            self.state[weight].setdefault("step", torch.zeros(()))
        super().step()


def _orthogonalised(update: Tensor) -> Tensor:
    """Five Newton-Schulz iterations, scaled to the size of an AdamW update."""
    matrix = update.flatten(1)
    is_tall = matrix.shape[0] > matrix.shape[1]
    matrix = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (-4.775 * gram + 2.0315 * gram @ gram) @ matrix
    return (matrix.T if is_tall else matrix).reshape(update.shape) * 0.2 * max(matrix.shape) ** 0.5
