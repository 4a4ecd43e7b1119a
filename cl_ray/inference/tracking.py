"""Ids for objects over the frames of one video, from Ultralytics' trackers."""

from dataclasses import replace

import numpy as np

import cl_ray.models.yolo.offline  # noqa: F401 - keeps Ultralytics offline
from cl_ray.core.results import Prediction

# Every detection has passed its own class's threshold already, so the tracker is not to weigh scores again.
_ALL_DETECTIONS = {"track_high_thresh": 0.0, "track_low_thresh": 0.0, "new_track_thresh": 0.0, "fuse_score": False}


class Tracker:
    def __init__(self, kind: str) -> None:
        from ultralytics.trackers.track import TRACKER_MAP
        from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

        settings = YAML.load(ROOT / "cfg" / "trackers" / f"{kind}.yaml") | _ALL_DETECTIONS
        self._tracker = TRACKER_MAP[kind](IterableSimpleNamespace(**settings))
        self._labels: dict[str, int] = {}  # By name, since the expert and its class list can change in mid-video.

    def follow(self, pixels: np.ndarray, prediction: Prediction) -> Prediction:
        """The same detections, with ids. A new object gets its id once it has been seen again."""
        from ultralytics.engine.results import Boxes

        found = prediction.detections or []
        table = [(*d.box, d.score, self._labels.setdefault(d.label, len(self._labels))) for d in found]
        tracks = self._tracker.update(Boxes(np.array(table, np.float32).reshape(-1, 6), pixels.shape[:2]), pixels)
        ids = {int(track[-1]): int(track[4]) for track in tracks}
        return replace(prediction, detections=[replace(d, track=ids.get(place)) for place, d in enumerate(found)])
