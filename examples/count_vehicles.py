"""Count the vehicles of each class that cross a line in a video. It needs `pip install supervision`.

python examples/count_vehicles.py runs/traffic junction.mp4 --line 0 400 1280 400 --classes car bus ambulance
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import av
import numpy as np
import supervision as sv

import cl_ray
from cl_ray.inference.tracking import Tracker


def count(model: Any, frames: Iterable[np.ndarray], line: Sequence[float], classes: Sequence[str]) -> Counter[str]:
    """How many objects crossed the line, in either direction."""
    zone = sv.LineZone(sv.Point(*line[:2]), sv.Point(*line[2:]), triggering_anchors=[sv.Position.BOTTOM_CENTER])
    tracker, keep = Tracker(), model.class_filter(classes)
    counts: Counter[str] = Counter()
    for frame in frames:
        prediction = keep(tracker.follow(frame, model.predict(frame, camera="video")))
        detections = prediction.to_supervision(classes)
        if detections.tracker_id is not None:
            tracked = detections[detections.tracker_id >= 0]
            crossed_in, crossed_out = zone.trigger(tracked)
            counts.update(classes[index] for index in tracked.class_id[crossed_in | crossed_out])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("video")
    parser.add_argument("--line", nargs=4, type=float, required=True, metavar=("X1", "Y1", "X2", "Y2"))
    parser.add_argument("--classes", nargs="+", default=["car", "truck", "bus", "motorcycle", "bicycle"])
    arguments = parser.parse_args()
    with av.open(arguments.video) as video:
        frames = (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0))
        counts = count(cl_ray.load(arguments.store), frames, arguments.line, arguments.classes)
    for label in arguments.classes:
        print(f"{label}: {counts[label]}")


if __name__ == "__main__":
    main()
