from dataclasses import replace

import numpy as np
import pytest

from cl_ray.core.boxes import CONFIDENCE, SAME_OBJECT, overlaps
from cl_ray.core.results import Detection
from cl_ray.metrics.detection import Hits
from cl_ray.models.yolo.arbitration import SAME_BOX, Arbitration, Likeness, arbitrate, reconsider
from cl_ray.models.yolo.specialists.calibration import best_threshold
from cl_ray.models.yolo.specialists.depth import shallowest_enough

HERE, NEAR, THERE = (0, 0, 10, 10), (0, 0, 10, 16), (50, 50, 60, 60)


def rule(mode="fitted", **more):
    return Arbitration(mode=mode, thresholds={"ambulance": 0.5}, look_alikes={"ambulance": ("truck",)}, **more)


@pytest.mark.parametrize(
    ("mode", "base", "score", "confidence", "expected"),
    [
        ("fitted", [], 0.9, None, [("ambulance", None)]),
        ("fitted", [("truck", 0.9, HERE)], 0.8, None, [("ambulance", "truck")]),
        ("fitted", [("truck", 0.9, THERE)], 0.8, None, [("truck", None), ("ambulance", None)]),
        ("fitted", [("truck", 0.9, HERE)], 0.4, None, [("truck", None)]),
        ("fitted", [("truck", 0.9, HERE)], 0.4, 0.001, [("truck", None), ("ambulance", None)]),
        ("fitted", [("person", 0.9, HERE)], 0.99, None, [("person", None)]),
        ("fitted", [("boat", 0.3, HERE)], 0.8, None, [("ambulance", "boat")]),
        ("fitted", [("truck", 0.9, HERE), ("bus", 0.8, HERE)], 0.8, None, [("ambulance", "truck")]),
        ("fitted", [("Truck", 0.9, NEAR)], 0.8, None, [("ambulance", "Truck")]),
        ("fitted", [("person", 0.9, NEAR)], 0.8, None, [("person", None), ("ambulance", None)]),
        ("fitted", [("truck", 0.95, HERE)], 0.55, 0.7, [("truck", None)]),
        ("veto", [("truck", 0.9, HERE)], 0.99, None, [("truck", None)]),
        ("none", [("truck", 0.9, HERE)], 0.8, None, [("truck", None), ("ambulance", None)]),
    ],
)
def test_who_gets_an_object(mode, base, score, confidence, expected):
    claims = [(rule(mode), [Detection("ambulance", score, HERE)])]
    standing, accepted = arbitrate([Detection(*row) for row in base], claims, confidence)
    assert [(found.label, found.base_label) for found in standing + accepted] == expected


@pytest.mark.parametrize(("looks", "score"), [([1, 0], 0.9), ([0.5, 0.5], 0.495), ([0, 1], 0.09)])
def test_a_claim_that_looks_wrong_loses_score(looks, score):
    likeness = {"ambulance": Likeness(prototype=(1, 0), line=0.5, softness=0.05)}
    (claim,) = reconsider(rule(likeness=likeness), [Detection("ambulance", 0.9, HERE)], lambda claim: np.array(looks))
    assert claim.score == pytest.approx(score, abs=1e-3)


def test_a_class_without_look_alikes_displaces_nothing():
    bowl, alone = Detection("bowl", 0.3, HERE), Arbitration("fitted", {"pothole": 0.3}, {"pothole": ()})
    assert arbitrate([bowl], [(alone, [Detection("pothole", 0.6, HERE)])], None) == ([bowl], [])


def test_a_label_from_a_later_expert_cannot_rule_the_class_out():
    van, ambulance = Detection("van", 0.9, HERE), Detection("ambulance", 0.8, HERE)
    assert arbitrate([van], [(rule(relearned=["van"]), [ambulance])], None) == (
        [],
        [replace(ambulance, base_label="van")],
    )


def test_a_box_that_nobody_sees_deletes_nothing():
    alone, pothole = Arbitration("fitted", {"pothole": 0.3}, {"pothole": ()}), Detection("pothole", 0.99, HERE)
    assert arbitrate([Detection("bowl", 0.11, HERE)], [(alone, [pothole])], None) == ([], [pothole])


def test_one_object_has_one_label_but_a_rider_and_the_bicycle_are_two():
    car, truck = Detection("car", 0.6, HERE), Detection("truck", 0.5, HERE)
    rider, bicycle = Detection("person", 0.9, THERE), Detection("bicycle", 0.8, THERE)
    assert arbitrate([rider, bicycle, car, truck], [], None)[0] == [rider, bicycle, car]


def test_a_new_class_that_is_ridden_stands_beside_its_rider():
    rider, scooter = Detection("person", 0.8, HERE), Detection("scooter", 0.99, HERE)
    ridden = Arbitration("fitted", {"scooter": 0.5}, {"scooter": ("motorcycle",)})
    assert arbitrate([rider], [(ridden, [scooter])], None) == ([rider], [scooter])


def test_a_conditions_own_class_replaces_what_the_base_calls_it():
    truck, van = Detection("truck", 0.9, HERE), Detection("van", 0.6, NEAR)
    assert arbitrate([truck, van], [], None, Arbitration("fitted", look_alikes={"van": ["truck"]}))[0] == [van]


def test_of_two_new_classes_the_better_claim_stands():
    engine = Arbitration("fitted", {"engine": 0.3}, {"engine": ("truck", "bus")})
    claims = [(rule(), [Detection("ambulance", 0.7, HERE)]), (engine, [Detection("engine", 0.8, NEAR)])]
    assert arbitrate([Detection("truck", 0.9, HERE)], claims, None) == ([], [Detection("engine", 0.8, NEAR, "truck")])


def crowded_frame(seed):
    """The base's detections and two specialists', many of them on the same few objects."""
    rng = np.random.default_rng(seed)

    def some(labels):
        corners = rng.choice([0, 30], (len(labels), 1)) + rng.normal(HERE, 0.8, (len(labels), 4))
        found = [Detection(label, rng.random(), tuple(box)) for label, box in zip(labels, corners, strict=True)]
        return sorted(found, key=lambda detection: -detection.score)

    pothole = Arbitration("fitted", {"pothole": 0.15}, {"pothole": ()}, relearned=["car"])
    claims = [(rule(relearned=["car"]), some(["ambulance"])), (pothole, some(["pothole"]))]
    return some(["car", "truck", "bus", "bowl"]), claims, {"ambulance": 0.5, "pothole": 0.15}


@pytest.mark.parametrize("confidence", [None, 0.1, 0.2, 0.5, 0.8])
def test_properties_of_arbitration(confidence):
    for seed in range(300):
        base, claims, thresholds = crowded_frame(seed)

        def shown(found, confidence=confidence, thresholds=thresholds):
            return [d for d in found if d.score >= (confidence or thresholds.get(d.label, CONFIDENCE))]

        standing, accepted = arbitrate(base, claims, confidence)
        returned, candidates = standing + accepted, shown(base + [d for _, found in claims for d in found])
        assert {(d.label, d.score, d.box) for d in returned} <= {(d.label, d.score, d.box) for d in candidates}
        # No object vanishes, and none has two labels.
        assert (overlaps(candidates, returned) >= SAME_OBJECT).any(1).all()
        assert (np.triu(overlaps(returned, returned), 1) < SAME_BOX).all()
        # What would not be shown decides nothing.
        assert arbitrate(shown(base), [(r, shown(found)) for r, found in claims], confidence) == (standing, accepted)
        if confidence is None:  # So `evaluate` can read what a user sees off the answer that it ranks.
            everything = [d for found in arbitrate(base, claims, 0.001) for d in found]
            assert {d.box for d in shown(everything)} == {d.box for d in returned}


def test_the_threshold_falls_between_hits_and_false_alarms():
    assert best_threshold(Hits(np.array([0.2, 0.9, 0.8, 0.4]), np.array([False, True, True, False]), 2)) == 0.6


@pytest.mark.parametrize(
    ("scores", "steps", "depth"),
    [
        ((70, 71, 72), 400, "head"),
        ((22, 37, 38), 1000, "neck"),
        ((22, 29, 38), 1000, "all"),
        ((20, 30, 29), 400, "all"),
        ((0, 0, 0), 400, "all"),
    ],
)
def test_the_shallowest_depth_that_is_enough(scores, steps, depth):
    assert shallowest_enough(dict(zip(("head", "neck", "all"), scores, strict=True)).get, steps)[0] == depth
