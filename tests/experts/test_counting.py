import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import cl_ray
from cl_ray.core.results import Detection, Prediction
from cl_ray.data.scenes import generate_scene
from cl_ray.inference.prediction import DrawnPrediction
from cl_ray.inference.tracking import Tracker
from cl_ray.inference.video import VideoWriter

EXAMPLE = Path(__file__).parents[2] / "examples/count_vehicles.py"
BLANK = np.zeros((200, 400, 3), np.uint8)


def answer(*detections):
    return DrawnPrediction("day", version="", classes=("car", "truck", "ambulance"), detections=list(detections))


def followed(labels):
    """One vehicle that drives across the frame."""
    tracker = Tracker()
    for step, label in enumerate(labels):
        found = Detection(label, 0.8, (4 * step, 50, 4 * step + 80, 110), "truck" if label == "ambulance" else None)
        yield from tracker.follow(BLANK, answer(found)).detections


@pytest.mark.parametrize(
    ("seen", "label", "base_label"),
    [
        (["ambulance", "truck"] * 15, "ambulance", "truck"),
        (["truck"] * 9 + ["ambulance"] * 3 + ["truck"] * 9, "truck", None),
        (["car", "truck", "truck", "car"] * 8, "car", None),
    ],
)
def test_a_track_keeps_one_label(seen, label, base_label):
    assert len({found.track for found in followed(seen)}) == 1
    assert {(found.label, found.base_label) for found in followed(seen)} == {(label, base_label)}


def test_a_first_sighting_that_was_wrong_is_put_right():
    assert [found.label for found in followed(["ambulance"] + ["truck"] * 9)] == ["ambulance"] * 3 + ["truck"] * 7


def test_a_prediction_converts_to_supervision():
    prediction = answer(Detection("truck", 0.5, (1, 2, 3, 4), track=7), Detection("car", 0.75, (5, 6, 7, 8)))
    converted = prediction.to_supervision()
    assert converted.xyxy.tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]] and converted.confidence.tolist() == [0.5, 0.75]
    assert (converted.class_id.tolist(), converted.tracker_id.tolist()) == ([1, 0], [7, -1])
    assert prediction.to_supervision(["Car"]).data["class_name"].tolist() == ["car"]
    assert len(Prediction("day", version="", classes=(), detections=[]).to_supervision()) == 0


def test_plot_draws_on_a_copy():
    drawn = answer(Detection("car", 0.9, (100, 100, 200, 180))).plot(BLANK)
    assert drawn[180, 150].any() and not drawn[150, 150].any() and not BLANK.any()


def test_the_example_counts_each_vehicle_once(detection_store, tmp_path, monkeypatch, capsys):
    """The camera pans, so that a parked shuttle crosses a line through the place where it stands."""
    model = cl_ray.load(detection_store)
    streets = (generate_scene("day", seed, shuttles=True).image for seed in range(500, 540))
    seen = ((street, [d for d in model.predict(street).detections if d.label == "shuttle"]) for street in streets)
    street, (shuttle,) = next(
        (street, found) for street, found in seen if len(found) == 1 and 20 < found[0].box[0] < found[0].box[2] < 140
    )
    with VideoWriter(video := str(tmp_path / "pan.mp4")) as writer:
        for shift in range(-10, 11):
            writer.add(np.roll(street, shift, axis=1), (shift + 10) / 10)
    middle = str((shuttle.box[0] + shuttle.box[2]) / 2)
    arguments = [str(detection_store), video, "--line", middle, "-10", middle, "140", "--classes", "Shuttle"]
    monkeypatch.setattr(sys, "argv", ["count_vehicles.py", *arguments])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out == "Shuttle: 1\n"
    sys.argv.append("tram")
    with pytest.raises(cl_ray.ClRayError, match="no class named 'tram'"):
        runpy.run_path(str(EXAMPLE), run_name="__main__")
