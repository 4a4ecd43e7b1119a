"""Ids for objects over the frames of one video, from Ultralytics' trackers, and one label for each."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

import cl_ray.models.yolo.offline  # noqa: F401 - keeps Ultralytics offline
from cl_ray.core.results import Detection, Prediction

# Every detection has passed its own class's threshold already, so the tracker is not to weigh scores again.
_ALL_DETECTIONS = {"track_high_thresh": 0.0, "track_low_thresh": 0.0, "new_track_thresh": 0.0, "fuse_score": False}
FEWEST_SIGHTINGS, CLEAR_LEAD = 3, 2.0
"""A track takes another label only after so many sightings of it, with this many times the votes."""
_Prediction = TypeVar("_Prediction", bound=Prediction)


@dataclass
class TrackLabel:
    """The temporal gate: a track's label follows from all its sightings, and the nearest count most."""

    holder: Detection
    """The latest sighting with the track's label."""
    last_frame: int = 0
    votes: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    sightings: Counter[str] = field(default_factory=Counter)

    def steady(self, found: Detection) -> Detection:
        left, top, right, bottom = found.box
        self.votes[found.label] += found.score * (right - left) * (bottom - top)
        self.sightings[found.label] += 1
        leads = self.votes[found.label] > CLEAR_LEAD * self.votes[self.holder.label]
        if found.label == self.holder.label or (leads and self.sightings[found.label] >= FEWEST_SIGHTINGS):
            self.holder = found
        return replace(found, label=self.holder.label, base_label=self.holder.base_label)


class Tracker:
    """Follows the objects of one video from frame to frame.

    Args:
        kind: `bytetrack`, or `botsort` for a camera that moves.

    Example:
        >>> tracker = Tracker()
        >>> [found.track for found in tracker.follow(frame, model.predict(frame)).detections]
        [1, 2]
    """

    def __init__(self, kind: str = "bytetrack") -> None:
        from ultralytics.trackers.track import TRACKER_MAP
        from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

        settings = YAML.load(ROOT / "cfg" / "trackers" / f"{kind}.yaml") | _ALL_DETECTIONS
        self._tracker = TRACKER_MAP[kind](IterableSimpleNamespace(**settings))
        self._frame, self._memory = 0, 2 * settings["track_buffer"]
        self._tracks: dict[int, TrackLabel] = {}

    def follow(self, pixels: np.ndarray, prediction: _Prediction) -> _Prediction:
        """The same boxes, with ids and their tracks' labels. A new object gets its id once it has been seen again."""
        from ultralytics.engine.results import Boxes

        found = list(prediction.detections or [])
        table = np.array([(*detection.box, detection.score, 0) for detection in found], np.float32).reshape(-1, 6)
        self._frame += 1
        for row in self._tracker.update(Boxes(table, pixels.shape[:2]), pixels):
            place, number = int(row[-1]), int(row[4])
            track = self._tracks.setdefault(number, TrackLabel(found[place]))
            track.last_frame = self._frame
            found[place] = replace(track.steady(found[place]), track=number)
        self._tracks = {n: track for n, track in self._tracks.items() if self._frame - track.last_frame < self._memory}
        return replace(prediction, detections=found)
