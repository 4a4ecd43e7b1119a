import numpy as np
import pytest

from cl_ray.core.results import Detection
from cl_ray.metrics.detection import Hits
from cl_ray.models.yolo.specialists.arbitration import Arbitration, Likeness, arbitrate, reconsider
from cl_ray.models.yolo.specialists.calibration import best_threshold
from cl_ray.models.yolo.specialists.depth import shallowest_enough

HERE, THERE = (0, 0, 10, 10), (50, 50, 60, 60)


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
        (
            "fitted",
            [("truck", 0.9, HERE), ("person", 0.8, HERE)],
            0.8,
            None,
            [("person", None), ("ambulance", "truck")],
        ),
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
    assert arbitrate([van], [(rule(relearned=["van"]), [ambulance])], None) == ([van], [ambulance])


def test_the_threshold_falls_between_hits_and_false_alarms():
    assert best_threshold(Hits(np.array([0.2, 0.9, 0.8, 0.4]), np.array([False, True, True, False]), 2)) == 0.6


@pytest.mark.parametrize(
    ("scores", "steps", "depth"),
    [
        ((70, 71, 72), 400, "head"),
        ((22, 37, 38), 1000, "neck"),
        ((22, 29, 38), 1000, "all"),
        ((20, 30, 29), 400, "all"),
    ],
)
def test_the_shallowest_depth_that_is_enough(scores, steps, depth):
    assert shallowest_enough(dict(zip(("head", "neck", "all"), scores, strict=True)).get, steps)[0] == depth
