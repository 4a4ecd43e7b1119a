"""The optimiser and its learning rate over time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import nn

from cl_ray.config import TrainSettings


@dataclass(frozen=True)
class Schedule:
    steps: int
    lr: float
    optimizer: str = "adamw"
    weight_decay: float = 0.0
    warmup: float = 0.0
    final_rate: float = 0.01
    """The last step's rate, as a share of the peak."""
    average: bool = False
    mixed_precision: bool = True
    """Compute in half precision where the hardware has it."""
    stop_below: float | None = None
    boosts: Mapping[nn.Module, float] = field(default_factory=dict)
    """Parts that learn at a multiple of the rate."""

    @classmethod
    def of(cls, train: TrainSettings) -> Self:
        """`train` has its steps and its rate filled in."""
        assert train.steps and train.lr
        return cls(
            steps=train.steps,
            lr=train.lr,
            optimizer=train.optimizer,
            weight_decay=train.weight_decay,
            warmup=train.warmup,
            average=train.average,
        )

    def rate(self, step: int) -> float:
        rising = min(1.0, (step + 1) / max(1.0, self.warmup * self.steps))
        return self.lr * rising * (1 - (1 - self.final_rate) * step / self.steps)

    def build(self, module: nn.Module) -> torch.optim.Optimizer:
        boosts = {parameter: boost for part, boost in self.boosts.items() for parameter in part.parameters()}
        alike: dict[tuple[float, float], list[nn.Parameter]] = {}
        for p in (parameter for parameter in module.parameters() if parameter.requires_grad):
            alike.setdefault((boosts.get(p, 1), self.weight_decay * (p.ndim > 1)), []).append(p)
        groups = [{"params": each, "boost": boost, "weight_decay": decay} for (boost, decay), each in alike.items()]
        if self.optimizer == "sgd":
            return torch.optim.SGD(groups, self.lr, momentum=0.937, nesterov=True)
        return torch.optim.AdamW(groups, self.lr, fused=True)
