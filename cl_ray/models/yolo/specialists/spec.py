"""What a new class learns from, and how."""

from dataclasses import dataclass
from typing import Literal

from cl_ray.config import SpecialistSettings, TrainSettings
from cl_ray.data.examples import Split
from cl_ray.models.base import Budget
from cl_ray.store import Network

HEAD_BUDGET, DEEP_BUDGET = Budget(1e-3, epochs=20), Budget(4e-4, epochs=20)
"""Pretrained layers below the head take a lower rate before they unlearn."""
LOOK_ALIKE_STEPS = 480
"""At most, for a head that only has to tighten the boxes that the base already finds."""
CROPS = "crops"
"""The attachment in which a class keeps the embeddings of the objects that it has seen."""

Method = Literal["crops", "trained"]


@dataclass(frozen=True)
class Extended:
    """What `--extend` adds to."""

    network: Network
    crops: str | None
    """None for a version that kept none."""


@dataclass(frozen=True)
class SpecialistSpec:
    train: Split
    held_out: Split
    """Cut from the training split. Depth and threshold are fitted on it."""
    reported: Split
    """The dataset's validation and test splits, which decide nothing."""
    base: Network
    specialist: SpecialistSettings
    settings: TrainSettings
    negatives: str | None = None
    base_data: Split | None = None
    method: Method = "trained"
    """`crops` fits the crop check alone, for the base's boxes or those of the specialist that is extended."""
    extended: Extended | None = None

    @property
    def pictures(self) -> Split:
        return self.train.plus(self.held_out.examples)

    @property
    def has_crop_check(self) -> bool:
        return self.specialist.arbitration == "fitted" and self.specialist.second_look > 0

    @property
    def steps(self) -> int:
        """Those that training would take, without the negatives, whose number only the job finds out."""
        return HEAD_BUDGET.fill(self.settings, len(self.train)).steps or 0
