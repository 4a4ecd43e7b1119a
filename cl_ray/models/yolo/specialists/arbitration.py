"""Who gets an object that both the base and a specialist claim. It needs only numpy: exports carry a copy."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from cl_ray.core.boxes import SAME_OBJECT, overlaps
from cl_ray.core.results import Detection

SURE = 0.5
"""The score from which the base is taken at its word."""
LOOK_FROM, MOST_LOOKS = 0.1, 32
"""Claims get a second look from this score up, so many in a frame. The rest count as unlike."""
FLOOR = 0.1
"""What is left of the score of an object that looks nothing like the class, or that the base rules out."""


@dataclass(frozen=True)
class Likeness:
    """What a class's objects look like."""

    prototype: Sequence[float]
    line: float
    """The cosine similarity to the prototype at which a score is about halved."""
    softness: float

    @classmethod
    def of(cls, embeddings: np.ndarray, doubted_share: float) -> "Likeness":
        prototype = embeddings.mean(0) / np.linalg.norm(embeddings.mean(0))
        # Each object against the mean of the others, as a new one would be.
        others = embeddings.sum(0) - embeddings
        similarity = (embeddings * others).sum(1) / np.linalg.norm(others, axis=1)
        line, softness = float(np.quantile(similarity, doubted_share)), max(0.01, float(similarity.std()) / 4)
        return cls(prototype=tuple(prototype.astype(float).round(5)), line=line, softness=softness)

    def factor(self, embedding: np.ndarray) -> float:
        margin = (float(embedding @ np.array(self.prototype)) - self.line) / self.softness
        return FLOOR + (1 - FLOOR) * (1 + float(np.tanh(margin / 2))) / 2


@dataclass(frozen=True)
class Arbitration:
    mode: Literal["fitted", "veto", "none"]
    thresholds: dict[str, float]
    """For each new class, the score from which it is reported."""
    look_alikes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each new class, what the base calls it. Any other class that the base is sure of rules it out."""
    likeness: dict[str, Likeness] = field(default_factory=dict)
    """For the classes that have look-alikes."""
    relearned: Sequence[str] = ()
    """Labels that the serving expert gives in the base's place. The fit never saw them, so they rule nothing out."""

    @classmethod
    def from_json(cls, fields: Any) -> "Arbitration":
        likeness = {label: Likeness(**each) for label, each in fields.get("likeness", {}).items()}
        return cls(
            fields["mode"], fields["thresholds"], fields.get("look_alikes", {}), likeness, fields.get("relearned", ())
        )

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self)))

    def rules_out(self, label: str, other: Detection) -> bool:
        if self.mode != "fitted":
            return self.mode == "veto" and other.score >= SURE
        # A class that the base never mistakes for anything has no claim on an object that the base sees at all.
        alike = self.look_alikes[label]
        return other.label not in (label, *alike) and (other.score >= SURE or not alike)


def reconsider(
    rule: Arbitration, claims: Sequence[Detection], embed: Callable[[Detection], np.ndarray]
) -> list[Detection]:
    """Scale each claim's score by how much the object looks like its class. `claims` and the result are best first."""
    rescored = []
    for rank, claim in enumerate(claims):
        factor = 1.0
        if likeness := rule.likeness.get(claim.label):
            factor = likeness.factor(embed(claim)) if claim.score >= LOOK_FROM and rank < MOST_LOOKS else FLOOR
        rescored.append(replace(claim, score=claim.score * factor))
    return sorted(rescored, key=lambda claim: -claim.score)


def arbitrate(
    base: Sequence[Detection], claims: Sequence[tuple[Arbitration, Sequence[Detection]]], confidence: float | None
) -> tuple[list[Detection], list[Detection]]:
    """The base's detections that stand, and the specialists'. `base` is sorted, best first.

    Each specialist meets the base alone, so a later class never changes an earlier one's answers. A lower `confidence`
    shows a specialist's doubtful detections too, but only those above its threshold displace a label.
    """
    displaced: set[int] = set()
    accepted = []
    for rule, detections in claims:
        for detection, same in zip(detections, overlaps(detections, base) >= SAME_OBJECT, strict=True):
            threshold = rule.thresholds[detection.label]
            overlapping = [index for index in np.flatnonzero(same).tolist() if base[index].score >= LOOK_FROM]
            conflict = bool(overlapping) and rule.rules_out(detection.label, base[overlapping[0]])
            if conflict and (rule.mode == "veto" or base[overlapping[0]].label not in rule.relearned):
                # Below any fitted threshold, but still in the ranking: the base is sometimes wrong.
                detection = replace(detection, score=detection.score * FLOOR if rule.mode == "fitted" else -1)
            elif overlapping and not conflict and rule.mode == "fitted" and detection.score >= threshold:
                displaced.update(index for index in overlapping if not rule.rules_out(detection.label, base[index]))
                detection = replace(detection, base_label=base[overlapping[0]].label)
            if detection.score >= (threshold if confidence is None else confidence):
                accepted.append(detection)
    return [detection for index, detection in enumerate(base) if index not in displaced], accepted
