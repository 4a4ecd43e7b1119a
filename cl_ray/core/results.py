"""What a model answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cl_ray.core.names import index_of


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in the image's pixels."""
    base_label: str | None = None
    """What the base detector called this object, where a new class took its place."""
    track: int | None = None
    """The object's id over the frames of a video, when tracking."""


Answer = np.ndarray | list[Detection]
"""An expert's output for one frame: a mask, or detections."""


@dataclass(frozen=True)
class Route:
    domain: str
    unknown: bool = False
    """The frame is unlike every known domain."""
    scores: dict[str, float] = field(default_factory=dict)
    """The distance to each domain: the lowest is the nearest. Empty when no router was asked."""


@dataclass(frozen=True, kw_only=True)
class Prediction(Route):
    version: str
    classes: tuple[str, ...]
    mask: np.ndarray | None = field(default=None, repr=False, compare=False)
    """Segmentation: height x width indices into `classes`."""
    detections: list[Detection] | None = None

    @property
    def answer(self) -> Answer:
        """The mask or the detections, whichever there is."""
        return self.mask if self.mask is not None else self.detections or []

    def to_supervision(self, classes: Sequence[str] | None = None) -> Any:
        """Convert the detections for the `supervision` library, which you install yourself.

        Args:
            classes: The names that `class_id` counts from. Default: the prediction's own, which can differ between
                two conditions. Detections of other classes are left out.

        Returns:
            A `supervision.Detections`. If any detection has a track, it has `tracker_id`, with -1 for those without.

        Example:
            >>> crossed_in, crossed_out = line_zone.trigger(prediction.to_supervision())
        """
        import supervision

        classes = self.classes if classes is None else classes
        found = [detection for detection in self.detections or () if index_of(detection.label, classes) is not None]
        tracks = np.array([-1 if detection.track is None else detection.track for detection in found], int)
        return supervision.Detections(
            xyxy=np.array([detection.box for detection in found], np.float32).reshape(-1, 4),
            confidence=np.array([detection.score for detection in found], np.float32),
            class_id=np.array([index_of(detection.label, classes) for detection in found], int),
            tracker_id=tracks if (tracks >= 0).any() or not found else None,
            data={"class_name": np.array([detection.label for detection in found], str)},
        )
