"""What one expert or specialist learns from. Light to import, and sent to workers as it is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from cl_ray.config import ExpertSettings, SpecialistSettings, TrainSettings
from cl_ray.data import IGNORE, Boxes, Dataset, Sample, read_image
from cl_ray.store import Network


class Example(NamedTuple):
    image: str | bytes
    dataset: Dataset | None = None
    """None for a frame that holds no object."""
    sample: Sample | None = None


@dataclass(frozen=True)
class Split:
    """Examples from any datasets. Their labels are matched to `classes` by name, and the rest left out."""

    classes: tuple[str, ...]
    examples: Sequence[Example]
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The datasets' names for those classes that they call something else."""

    @classmethod
    def of(cls, dataset: Dataset, samples: Iterable[Sample]) -> Self:
        return cls(dataset.classes, [Example(sample.image, dataset, sample) for sample in samples])

    def __len__(self) -> int:
        return len(self.examples)

    def plus(self, examples: Iterable[Example]) -> Self:
        return replace(self, examples=[*self.examples, *examples])

    def image(self, index: int) -> np.ndarray:
        return read_image(self.examples[index].image)

    def mask(self, index: int) -> np.ndarray:
        _, dataset, sample = self.examples[index]
        assert dataset and sample
        return self._indices(dataset, IGNORE, IGNORE + 1).astype(np.uint8)[dataset.read_mask(sample)]

    def boxes(self, index: int) -> Boxes:
        _, dataset, sample = self.examples[index]
        if not (dataset and sample):
            return Boxes(np.zeros((0, 4), np.float32), np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, bool))
        boxes = dataset.read_boxes(sample)
        labels = self._indices(dataset, -1, len(dataset.classes))[boxes.labels]
        kept = labels >= 0
        return Boxes(boxes.xyxy[kept], labels[kept], boxes.crowd[kept], boxes.difficult[kept])

    def _indices(self, dataset: Dataset, missing: int, length: int) -> np.ndarray:
        table = np.full(length, missing, np.int64)
        for index, name in enumerate(dataset.classes):
            if (own := self.aliases.get(name, name)) in self.classes:
                table[index] = self.classes.index(own)
        return table


@dataclass(frozen=True)
class Lesson:
    """For a domain's expert."""

    train: Split
    validation: Split
    frame_size: tuple[int, int]
    expert: ExpertSettings
    settings: TrainSettings
    base: Network | None = None
    """The frozen detector, for a YOLO expert."""


@dataclass(frozen=True)
class ClassLesson:
    """For a specialist."""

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
