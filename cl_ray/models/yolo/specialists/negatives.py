"""Ordinary frames from the user's cameras. Nobody has checked that the new class is not in them."""

from collections.abc import Sequence
from dataclasses import dataclass

from cl_ray.data import read_image
from cl_ray.data.examples import Example
from cl_ray.data.video import still_frames
from cl_ray.models.base import Expert

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Negatives:
    train: Sequence[Example] = ()
    held_out: Sequence[Example] = ()
    review: Sequence[str] = ()
    """The frames that seem to hold the class, the likeliest first. They are in neither of the others."""


def screen(source: str, most: int, expert: Expert, classes: Sequence[str]) -> Negatives:
    """`expert` holds a first specialist, trained without these frames."""
    clean, suspects = [], {}
    for name, image in still_frames(source, most):
        (detections,) = expert.predict([read_image(image)])
        assert isinstance(detections, list)
        if scores := [detection.score for detection in detections if detection.label in classes]:
            suspects[name] = max(scores)
        else:
            clean.append(Example(image))
    kept = len(clean) - int(len(clean) * HELD_OUT_SHARE)
    return Negatives(clean[:kept], clean[kept:], sorted(suspects, key=lambda name: -suspects[name]))
