"""Replay: frames that stand for the earlier domains join the new one's, labelled by the previous network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from cl_ray.data import read_image
from cl_ray.data.examples import Example, Split
from cl_ray.data.splitting import spread
from cl_ray.models.base import Expert, TrainSpec


@dataclass(frozen=True)
class WithPseudoLabels(Split):
    guessed: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Masks by example, as PNG: thousands of them then fit in memory."""

    def mask(self, index: int) -> np.ndarray:
        return cv2.imdecode(self.guessed[index], cv2.IMREAD_UNCHANGED) if index in self.guessed else super().mask(index)


def with_replayed(spec: TrainSpec, frames: Sequence[str], teacher: Expert) -> TrainSpec:
    """The spec's classes begin with the teacher's, so its masks need no mapping."""
    own, seen = spec.train, (spec.settings.steps or 0) * spec.settings.batch_size
    examples, guessed = list(own.examples), {}
    for index in spread(len(frames), seen):
        guessed[len(examples)] = cv2.imencode(".png", teacher.predict([read_image(frames[index])])[0])[1]
        examples.append(Example(frames[index]))
    return replace(spec, train=WithPseudoLabels(own.classes, examples, own.aliases, guessed))
