"""One frame's detections, from those of its expert and its specialists. Exports carry a copy."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cl_ray.core.boxes import CONFIDENCE
from cl_ray.core.resizing import crop
from cl_ray.core.results import Detection
from cl_ray.models.yolo.arbitration import LOOK_FROM, Arbitration, arbitrate, reconsider, worth_a_look

CROP = (160, 160)


class SpecialistClaims(NamedTuple):
    """One specialist's claims on a frame, best first."""

    rule: Arbitration
    claims: Sequence[Detection]
    embedder: str | None
    """The name of the network that embeds its crops."""


def lowest_score(rules: Iterable[Arbitration], confidence: float | None) -> float:
    """Below this, a detection can affect no verdict."""
    thresholds = (threshold for rule in rules for threshold in rule.thresholds.values())
    return min([LOOK_FROM, CONFIDENCE if confidence is None else confidence, *thresholds])


def stacked_crops(frame: np.ndarray, boxes: Iterable[Sequence[float]]) -> np.ndarray:
    """The boxes' crops as one image, top to bottom, so that they take one pass through an embedder."""
    return np.concatenate([crop(frame, box, CROP) for box in boxes])


def verdict(
    frame: np.ndarray,
    own: Sequence[Detection],
    own_rule: Arbitration,
    cases: Sequence[SpecialistClaims],
    embed: Callable[[str, np.ndarray], np.ndarray],
    confidence: float | None,
) -> list[Detection]:
    """Best first. `embed` takes an embedder's name and stacked crops, and gives a row for each crop."""
    embeddings: dict[str | None, dict[Sequence[float], np.ndarray]] = {}
    for name in {case.embedder for case in cases if case.embedder}:
        looks = (worth_a_look(case.rule, case.claims) for case in cases if case.embedder == name)
        if boxes := list(dict.fromkeys(claim.box for claims in looks for claim in claims)):
            embeddings[name] = dict(zip(boxes, embed(name, stacked_crops(frame, boxes)), strict=True))

    def checked(case: SpecialistClaims) -> list[Detection]:
        return reconsider(case.rule, case.claims, lambda claim: embeddings[case.embedder][claim.box])

    standing, accepted = arbitrate(own, [(case.rule, checked(case)) for case in cases], confidence, own_rule)
    return sorted(standing + accepted, key=lambda detection: -detection.score)
