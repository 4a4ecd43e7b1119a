"""Ordinary frames from the user's cameras. Nobody has checked that the new class is not in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from cl_ray.data.examples import Example
from cl_ray.data.video import still_frames

MOST_FRAMES = 400
BLOCKS, EVERY = 20, 5
"""Every fifth of twenty blocks is set apart, so that neighbouring frames of a video stay on one side."""


@dataclass(frozen=True)
class Negatives:
    names: Mapping[str | bytes, str] = field(default_factory=dict)
    """For people, by image."""
    learned: Sequence[Example] = ()
    counted: Sequence[Example] = ()
    """Set apart before anything has looked at them. They decide nothing, and false alarms are counted on them."""
    review: Sequence[str] = ()
    """The names of the frames that seem to hold the class, the likeliest first. They are not learned from."""

    @classmethod
    def read(cls, source: str | None, fewest_to_count: int) -> Self:
        names = {image: name for name, image in still_frames(source, MOST_FRAMES)} if source else {}
        frames = [Example(image) for image in names]
        return cls(names, *set_apart(frames)) if len(frames) >= fewest_to_count else cls(names, frames)

    def screened(self, suspicions: np.ndarray, suspect_from: float) -> Self:
        """Without the frames whose suspicion, one for each of `learned`, reaches `suspect_from`.

        The others stay, however like the class they look: those are the ones that teach the most.
        """
        suspects = [index for index in np.argsort(-suspicions).tolist() if suspicions[index] >= suspect_from]
        clean = [frame for index, frame in enumerate(self.learned) if index not in suspects]
        return replace(self, learned=clean, review=[self.names[self.learned[index].image] for index in suspects])


def set_apart(frames: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Four fifths of the frames, and the fifth that is left."""
    is_apart = [index * BLOCKS // len(frames) % EVERY == EVERY // 2 for index in range(len(frames))]
    pairs = list(zip(frames, is_apart, strict=True))
    return [frame for frame, apart in pairs if not apart], [frame for frame, apart in pairs if apart]
