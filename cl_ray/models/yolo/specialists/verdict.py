"""One frame's detections, from those of its expert and its specialists. Exports carry a copy."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cl_ray.core.results import Detection
from cl_ray.models.yolo.specialists.arbitration import LOOK_FROM, Arbitration, arbitrate, reconsider


class SpecialistClaims(NamedTuple):
    """One specialist's claims on a frame."""

    rule: Arbitration
    claims: Sequence[Detection]
    embed: Callable[[Detection], np.ndarray] | None


def lowest_score(rules: Iterable[Arbitration], shown: float) -> float:
    """Below this, a detection can affect no verdict."""
    return min(LOOK_FROM, shown, *(threshold for rule in rules for threshold in rule.thresholds.values()))


def verdict(
    base: Sequence[Detection], cases: Iterable[SpecialistClaims], confidence: float | None, shown: float
) -> list[Detection]:
    """Best first. The base's detections count from `shown` up."""
    standing, accepted = arbitrate(base, [(case.rule, _weighed(case, confidence)) for case in cases], confidence)
    detections = [detection for detection in standing if detection.score >= shown] + accepted
    return sorted(detections, key=lambda detection: -detection.score)


def _weighed(case: SpecialistClaims, confidence: float | None) -> Sequence[Detection]:
    if case.embed is None:
        return case.claims
    # A look only lowers a score, so it is wasted on a claim that is already too low to count.
    lowest = min(*case.rule.thresholds.values(), 1 if confidence is None else confidence)
    return reconsider(case.rule, [claim for claim in case.claims if claim.score >= lowest], case.embed)
