"""Examples under one list of classes, to train on or to score. Sent to workers as they are."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from cl_ray.core.names import index_of
from cl_ray.data.boxes import Boxes
from cl_ray.data.dataset import Dataset, Sample
from cl_ray.data.images import read_image
from cl_ray.data.masks import IGNORE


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

    def where(self, wanted: Callable[[Example], bool]) -> Self:
        return replace(self, examples=[example for example in self.examples if wanted(example)])

    def plus(self, examples: Iterable[Example]) -> Self:
        return replace(self, examples=[*self.examples, *examples])

    @functools.cached_property
    def has_masks(self) -> bool:
        return any(example.dataset and example.dataset.task == "segmentation" for example in self.examples)

    def image(self, index: int) -> np.ndarray:
        return read_image(self.examples[index].image)

    def truth(self, index: int) -> np.ndarray | Boxes:
        return self.mask(index) if self.has_masks else self.boxes(index)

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
            if (own := index_of(self.aliases.get(name, name), self.classes)) is not None:
                table[index] = own
        return table
