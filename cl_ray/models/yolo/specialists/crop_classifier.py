"""Telling a class from its look-alikes by ridge regression on embeddings of crops. It takes no gradient step."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cl_ray.models.yolo.arbitration import CropCheck, check_floor

RIDGE = 1.0
FALSE_ALARM_RATE = 0.02
"""The line rises if the ordinary frames would give clearly more false alarms than this for each of them."""
FEWEST_ORDINARY_FRAMES = 40
"""Fewer show too little of what else there is, and the check is then a cautious one."""
LOWEST_LINE = 0.45
"""As a share of a typical object's score. `specialist.second_look` adds to it."""
HARD_FROM, HARD_WEIGHT = 0.3, 4.0
"""An object of no new class that scores this high counts so many times."""
LIKENESS_WEIGHT = 2.0
"""A cautious check also asks that a crop be near the mean of the class's own."""
NEAR = 0.85
"""That helps if few of the other objects come this near, as a share of a typical object's nearness."""
FEW, FEW_SHARE = 10, 0.05
SUSPECT_FROM = 0.6
SAME_CROP = 0.99
STEEPNESS = 10.0
"""Logits between an ordinary object's score and that of a typical one of the class."""
OTHER, ORDINARY = "", "?"
"""The labels of crops that are of no new class: from a labelled picture, and from an ordinary frame."""


@dataclass(frozen=True)
class Crops:
    """Objects as unit vectors. A version keeps them, so that it can learn more once the images are gone."""

    embeddings: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    """Crops of neighbouring frames may show the same object, so cross-validation leaves a whole group out."""
    ordinary_frames: int = 0
    """How many frames the ordinary crops come from, those without an object included."""

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, wanted: np.ndarray) -> Self:
        return replace(self, embeddings=self.embeddings[wanted], labels=self.labels[wanted], groups=self.groups[wanted])

    @classmethod
    def join(cls, parts: Iterable["Crops"]) -> "Crops":
        parts = list(parts)
        firsts = np.cumsum([0, *(part.groups.max(initial=0) + 1 for part in parts)])
        return cls(
            np.concatenate([part.embeddings for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.groups + first for part, first in zip(parts, firsts, strict=False)]),
            sum(part.ordinary_frames for part in parts),
        )

    def distinct(self) -> Self:
        """A crop that comes twice keeps its later label, and ordinary frames that come twice count once."""
        last = {embedding.tobytes(): row for row, embedding in enumerate(self.embeddings)}
        kept = self.where(np.array(sorted(last.values()), int))
        before, after = (int((each.labels == ORDINARY).sum()) for each in (self, kept))
        return replace(kept, ordinary_frames=round(self.ordinary_frames * after / before)) if before else kept

    def without(self, others: "Crops") -> Self:
        """Less the crops that show the same pixels as one of `others`."""
        likeness = self.embeddings.astype(np.float32) @ others.embeddings.astype(np.float32).T
        return self.where(likeness.max(1, initial=0) < SAME_CROP)

    def to_arrays(self) -> dict[str, np.ndarray]:
        names, indices = np.unique(self.labels, return_inverse=True)
        return {
            "embeddings": self.embeddings,
            "names": np.frombuffer("\0".join(names).encode(), np.uint8),
            "labels": indices,
            "groups": self.groups,
            "ordinary_frames": np.array([self.ordinary_frames]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        names = np.array(arrays["names"].tobytes().decode().split("\0"))
        return cls(arrays["embeddings"], names[arrays["labels"]], arrays["groups"], int(arrays["ordinary_frames"][0]))


class Classifier(NamedTuple):
    """Scores are scaled so that an ordinary object has about 0, and a typical one of the class 1."""

    weights: np.ndarray
    """The last is the bias."""
    line: float
    is_cautious: bool

    def as_check(self, kept_at_line: float, power: float) -> CropCheck:
        """A claim whose crop is on the line keeps that share of its score."""
        floor = check_floor(power)
        chance_at_line = max(kept_at_line - floor, 0.01) / (1 - floor)
        bias = STEEPNESS * (self.weights[-1] - self.line) + math.log(chance_at_line / (1 - chance_at_line))
        return CropCheck((STEEPNESS * self.weights[:-1]).round(5).tolist(), round(float(bias), 5), power)


def suspicion(crops: Crops, label: str) -> np.ndarray:
    """How much each crop seems to be of the class, whatever its label. From 0 up, it is likelier than not.

    Objects of the class among the ordinary ones would hide each other from a ridge fit, but not from the class's mean.
    """
    is_class, features = crops.labels == label, _features(crops)
    scores = _ridge(features, is_class, _balanced(is_class), crops.groups)[1]
    if not _are_few(scores[~is_class] >= LOWEST_LINE):
        return scores - scores.max() - 1  # The fit cannot tell, so it only ranks them.
    likeness = _likeness(features, is_class, crops.groups)
    return scores - 1 if likeness is None else scores + features @ likeness - SUSPECT_FROM


def fit_classifier(crops: Crops, label: str, strictness: float, *, has_look_alikes: bool = True) -> Classifier:
    """Without look-alikes, the crops of other things are a specialist's false alarms, and need be no more."""
    is_class, features = crops.labels == label, _features(crops)
    importance = _balanced(is_class)
    is_hard = ~is_class & (_ridge(features, is_class, importance, crops.groups)[1] >= HARD_FROM)
    weights, scores = _ridge(features, is_class, importance * np.where(is_hard, HARD_WEIGHT, 1), crops.groups)
    is_cautious = has_look_alikes and crops.ordinary_frames < FEWEST_ORDINARY_FRAMES
    if is_cautious and (likeness := _likeness(features, is_class, crops.groups)) is not None:
        weights, scores = weights + likeness, scores + features @ likeness
    # A cautious check has only the other objects of the pictures to go by.
    others = scores[~is_class if is_cautious else crops.labels == ORDINARY]
    expected = FALSE_ALARM_RATE * crops.ordinary_frames
    beyond_allowed = np.sort(others)[::-1][max(1, math.ceil(expected + math.sqrt(expected))) :]
    return Classifier(weights, float(beyond_allowed.max(initial=LOWEST_LINE + strictness)), is_cautious)


def _features(crops: Crops) -> np.ndarray:
    return np.hstack([crops.embeddings, np.ones((len(crops), 1))], dtype=np.float32)


def _balanced(is_class: np.ndarray) -> np.ndarray:
    """Halfway to balance. Counted evenly, a handful of objects would be lost among thousands of others."""
    counts = np.bincount(is_class, minlength=2)
    return np.sqrt(counts.max() / counts[is_class.astype(int)])


def _ridge(
    features: np.ndarray, is_class: np.ndarray, importance: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and each crop's score under the weights that leave its group out. Both are exact."""
    roots = np.sqrt(importance, dtype=np.float32)
    rows, targets = features * roots[:, None], is_class * roots
    inverse = np.linalg.inv(rows.T @ rows + RIDGE * np.eye(rows.shape[1], dtype=np.float32))
    weights, reach = inverse @ (rows.T @ targets), features @ inverse
    scores = features @ weights
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        influence = reach[own] @ rows[own].T
        residuals = targets[own] - rows[own] @ weights
        scores[own] -= influence @ np.linalg.solve(np.eye(len(own)) - roots[own, None] * influence, residuals)
    # Leaving out a class's only group leaves nothing to score it by.
    typical = scores[is_class] if len(np.unique(groups[is_class])) > 1 else features[is_class] @ weights
    scale = max(float(np.median(typical)), 0.05)
    return weights / scale, scores / scale


def _likeness(features: np.ndarray, is_class: np.ndarray, groups: np.ndarray) -> np.ndarray | None:
    """Weights that score nearness to the class's mean, with 0 for a typical object that it has not seen.

    None if that does not tell the class from the others, as when all are small and from the same camera.
    """
    own, own_groups = features[is_class, :-1], groups[is_class]
    others = [own[own_groups != group] if (own_groups != group).any() else own for group in own_groups]
    means = np.stack([each.mean(0) for each in (*others, own)])
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    weights = np.append(means[-1] / max(float(np.median((own * means[:-1]).sum(1))), 0.05), -1)
    return LIKENESS_WEIGHT * weights if _are_few(features[~is_class] @ weights >= NEAR - 1) else None


def _are_few(among_others: np.ndarray) -> bool:
    return bool(among_others.sum() <= max(FEW, FEW_SHARE * len(among_others)))
