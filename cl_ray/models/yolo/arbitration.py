"""One label for each object, among all that claim it. It needs only numpy: exports carry a copy."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cl_ray.core.boxes import CONFIDENCE, SAME_OBJECT, overlaps
from cl_ray.core.names import name_key
from cl_ray.core.results import Detection

SURE = 0.5
"""The score from which the base is taken at its word."""
FLOOR = 0.1
"""What a label that loses its object keeps of its score: too little to be shown, but enough for mAP to rank it."""
SAME_BOX = 0.8
"""The IoU from which two labels that are not known to be confused are on one object."""
PEOPLE = {"person", "people", "pedestrian", "rider"}
RIDDEN = {"bicycle", "motorcycle", "skateboard", "horse"}
"""A rider's box can be nearly that of the bicycle."""
LOOK_FROM, MOST_LOOKS = 0.1, 32
"""Claims have their crops checked from this score up, so many in a frame. The rest count as unlike the class."""


def _sigmoid(logit: float) -> float:
    return (1 + float(np.tanh(logit / 2))) / 2


@dataclass(frozen=True)
class CropCheck:
    """A linear classifier on the embedding of an object's crop."""

    weights: Sequence[float]
    bias: float
    power: float
    """How much the detector's own score counts: fully at 1, not at all at 0."""

    def rescore(self, score: float, embedding: np.ndarray | None) -> float:
        floor = check_floor(self.power)
        if embedding is None:
            return score * floor
        chance = _sigmoid(float(embedding @ np.asarray(self.weights)) + self.bias)
        return score**self.power * (floor + (1 - floor) * chance)


def check_floor(power: float) -> float:
    """What a claim keeps when its crop fails. A specialist's own score is evidence too, and the base's is none."""
    return FLOOR if power == 1 else FLOOR**2


@dataclass(frozen=True)
class Likeness:
    """The check in stores of format 1: how near a crop is to the mean of the class's own."""

    prototype: Sequence[float]
    line: float
    """The cosine similarity to the prototype at which a score is about halved."""
    softness: float

    def rescore(self, score: float, embedding: np.ndarray | None) -> float:
        if embedding is None:
            return score * FLOOR
        margin = (float(embedding @ np.asarray(self.prototype)) - self.line) / self.softness
        return score * (FLOOR + (1 - FLOOR) * _sigmoid(margin))


@dataclass(frozen=True)
class Arbitration:
    """How the labels of one specialist, or of the expert itself, meet others on the same object."""

    mode: Literal["fitted", "veto", "none"]
    thresholds: dict[str, float] = field(default_factory=dict)
    """For each new class, the score from which it is reported."""
    look_alikes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each new class, what the base calls it. Any other class that the base is sure of rules it out."""
    likeness: dict[str, Likeness] = field(default_factory=dict)
    relearned: Sequence[str] = ()
    """Labels that the serving expert gives in the base's place. The fit never saw what it gives them to."""
    checks: dict[str, CropCheck] = field(default_factory=dict)
    relabels: bool = False
    """The claims are the base's own boxes, and only the checks say which class they are."""

    @classmethod
    def from_json(cls, fields: Any) -> "Arbitration":
        likeness = {label: Likeness(**each) for label, each in fields.get("likeness", {}).items()}
        checks = {label: CropCheck(**each) for label, each in fields.get("checks", {}).items()}
        known = {name: value for name, value in fields.items() if name in cls.__dataclass_fields__}
        return cls(**{**known, "likeness": likeness, "checks": checks})

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self)))

    def check_for(self, label: str) -> CropCheck | Likeness | None:
        return self.checks.get(label) or self.likeness.get(label)


ONE_LABEL, ALL_LABELS = Arbitration("fitted"), Arbitration("none")


def worth_a_look(rule: Arbitration, claims: Sequence[Detection]) -> list[Detection]:
    """Those of the claims, which come best first, whose crops are checked."""
    return [claim for claim in claims[:MOST_LOOKS] if claim.score >= LOOK_FROM and rule.check_for(claim.label)]


def reconsider(
    rule: Arbitration, claims: Sequence[Detection], embed: Callable[[Detection], np.ndarray]
) -> list[Detection]:
    """Score each claim again, by how much the object looks like its class. `claims` and the result are best first."""
    embeddings = {claim: embed(claim) for claim in worth_a_look(rule, claims)}
    rescored = []
    for claim in embeddings if rule.relabels else claims:
        for label in rule.checks if rule.relabels else [claim.label]:
            check = rule.check_for(label)
            score = check.rescore(claim.score, embeddings.get(claim)) if check else claim.score
            rescored.append(replace(claim, label=label, score=score))
    return sorted(rescored, key=lambda claim: -claim.score)


class _Entry(NamedTuple):
    """A detection, with the rule of the head that made it."""

    found: Detection
    rule: Arbitration
    is_claim: bool
    """It comes from a specialist."""

    @property
    def threshold(self) -> float:
        return self.rule.thresholds.get(self.found.label, CONFIDENCE)

    @property
    def is_firm(self) -> bool:
        return self.found.score >= self.threshold

    @property
    def look_alikes(self) -> set[str]:
        return {name_key(label) for label in self.rule.look_alikes.get(self.found.label, ())}

    @property
    def key(self) -> str:
        return name_key(self.found.label)

    def replaces(self, other: "_Entry") -> bool:
        """Whether this is the more exact name for what `other` finds."""
        if other.is_claim or self.found.label not in self.rule.look_alikes:
            return False
        if other.key in self.look_alikes:
            return True
        unseen = other.found.label in self.rule.relearned and other.key not in PEOPLE
        return unseen and self.found.score >= min(SURE, other.found.score)


def arbitrate(
    base: Sequence[Detection],
    claims: Sequence[tuple[Arbitration, Sequence[Detection]]],
    confidence: float | None,
    own_rule: Arbitration = ONE_LABEL,
) -> tuple[list[Detection], list[Detection]]:
    """The expert's own detections that are shown, and the specialists'. `confidence` replaces every threshold.

    Only what would be shown takes part, and a detection loses its object only to one that is returned.
    """

    def is_shown(entry: _Entry) -> bool:
        return entry.found.score >= (entry.threshold if confidence is None else confidence)

    own = [entry for found in base if is_shown(entry := _Entry(found, own_rule, is_claim=False))]
    sure = [entry.found for entry in own if entry.found.score >= SURE]
    entries = list(own)
    for rule, detections in claims:
        if rule.mode == "veto":
            vetoed = overlaps(detections, sure).max(1, initial=0) >= SAME_OBJECT
            detections = [detections[index] for index in np.flatnonzero(~vetoed).tolist()]
        entries += [entry for found in detections if is_shown(entry := _Entry(found, rule, is_claim=True))]

    contenders = [entry for entry in entries if entry.found.score >= FLOOR]
    settled = [*filter(is_shown, _settle(contenders)), *(entry for entry in entries if entry.found.score < FLOOR)]
    settled.sort(key=lambda entry: -entry.found.score)
    return [e.found for e in settled if not e.is_claim], [e.found for e in settled if e.is_claim]


def _settle(entries: Sequence[_Entry]) -> list[_Entry]:
    """In order of precedence, each entry keeps its object unless an earlier one has it."""
    entries = sorted(entries, key=lambda entry: -entry.found.score)
    boxes = [entry.found for entry in entries]
    ious = overlaps(boxes, boxes)
    np.fill_diagonal(ious, 0)
    rivals: list[list[int]] = [[] for _ in entries]
    for first, second in np.argwhere(ious >= SAME_OBJECT).tolist():
        if _on_one_object(entries[first], entries[second], ious[first, second]):
            rivals[first].append(second)

    winners: dict[int, _Entry] = {}
    losers = []
    for index in sorted(range(len(entries)), key=lambda i: _precedence(entries[i], [entries[r] for r in rivals[i]])):
        entry, taken_by = entries[index], next((rival for rival in rivals[index] if rival in winners), None)
        if taken_by is None:
            winners[index] = entry
        elif (winner := winners[taken_by]).is_claim and winner.is_firm and not entry.is_claim:
            named = replace(winner.found, base_label=winner.found.base_label or entry.found.label)
            winners[taken_by] = winner._replace(found=named)
        else:
            losers.append(entry._replace(found=replace(entry.found, score=entry.found.score * FLOOR)))
    return [*winners.values(), *losers]


def _on_one_object(first: _Entry, second: _Entry, iou: float) -> bool:
    """For two boxes that overlap by at least `SAME_OBJECT`."""
    claims = [entry for entry in (first, second) if entry.is_claim]
    if any(entry.rule.mode != "fitted" for entry in claims or [first]):
        return False
    if first.found.label == second.found.label and first.rule is second.rule:
        # A detector has suppressed its own doubles. The base's box of a part of the object passes a check too.
        return first.rule.relabels
    if first.key == second.key or first.replaces(second) or second.replaces(first):
        return True
    if len(claims) == 2 and (first.look_alikes & second.look_alikes or first.look_alikes == second.look_alikes):
        return True
    has_rider = (first.key in PEOPLE) != (second.key in PEOPLE) and all(claim.look_alikes & RIDDEN for claim in claims)
    return iou >= SAME_BOX and not has_rider


def _precedence(entry: _Entry, rivals: Sequence[_Entry]) -> int:
    """Lower goes first, and the better score among equals. `rivals` are on the same object, best first."""
    if not entry.is_firm:
        return 4
    best = next((rival for rival in rivals if rival.is_firm and not rival.is_claim), None)
    if not entry.is_claim:
        return 1 if best and entry.replaces(best) else 2
    # A class that the base never mistakes for anything has no claim on an object that the base shows.
    ruled_out = best and not entry.replaces(best) and (best.found.score >= SURE or not entry.look_alikes)
    return 3 if ruled_out else 0
