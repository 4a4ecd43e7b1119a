"""What a model answers."""

from dataclasses import dataclass, field

import numpy as np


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
