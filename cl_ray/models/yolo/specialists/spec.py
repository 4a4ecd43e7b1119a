"""What a specialist learns from, and how."""

from dataclasses import dataclass

from cl_ray.config import SpecialistSettings, TrainSettings
from cl_ray.data.examples import Split
from cl_ray.models.base import Budget
from cl_ray.store import Network

HEAD_BUDGET, DEEP_BUDGET = Budget(1e-3, epochs=20), Budget(4e-4, epochs=20)
"""Pretrained layers below the head take a lower rate before they unlearn."""


@dataclass(frozen=True)
class SpecialistSpec:
    train: Split
    held_out: Split
    """Cut from the training split. Depth, threshold and arbitration are fitted on it."""
    reported: Split
    """The dataset's validation and test splits, which decide nothing."""
    base: Network
    specialist: SpecialistSettings
    settings: TrainSettings
    negatives: str | None = None
    base_data: Split | None = None

    @property
    def steps(self) -> int:
        """Without the negatives, whose number only the job finds out."""
        return HEAD_BUDGET.fill(self.settings, len(self.train)).steps or 0
