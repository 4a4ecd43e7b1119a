"""Replay: frames that stand for the earlier domains join the new one's, labelled by the previous network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from cl_ray.data import read_image
from cl_ray.experts.job import learn_expert
from cl_ray.experts.segmentation.expert import SegmentationExpert
from cl_ray.routers.base import spread
from cl_ray.store import Network
from cl_ray.training.jobs import Result, Session
from cl_ray.training.lesson import Example, Lesson, Split


@dataclass(frozen=True)
class WithPseudoLabels(Split):
    guessed: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Masks by example, as PNG: thousands of them then fit in memory."""

    def mask(self, index: int) -> np.ndarray:
        return cv2.imdecode(self.guessed[index], cv2.IMREAD_UNCHANGED) if index in self.guessed else super().mask(index)


def learn(session: Session, lesson: Lesson, start: Result, frames: Sequence[str]) -> Result:
    """The lesson's classes begin with the previous network's, so its masks need no mapping."""
    teacher = SegmentationExpert(Network.model_validate(start["network"]), session.store.objects)
    own, seen = lesson.train, (lesson.settings.steps or 0) * lesson.settings.batch_size
    examples, guessed = list(own.examples), {}
    for index in spread(len(frames), seen):
        guessed[len(examples)] = cv2.imencode(".png", teacher.predict([read_image(frames[index])])[0])[1]
        examples.append(Example(frames[index]))
    train = WithPseudoLabels(own.classes, examples, own.aliases, guessed)
    return learn_expert(session, "smp", replace(lesson, train=train), start)
