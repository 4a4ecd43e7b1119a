"""From the detectors' candidate boxes to detections."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_ray.core.boxes import detections_of
from cl_ray.core.resizing import Letterbox
from cl_ray.core.results import Detection
from cl_ray.models.yolo.arbitration import ALL_LABELS, Arbitration
from cl_ray.models.yolo.specialists.verdict import SpecialistClaims, lowest_score, verdict

Run = Callable[[str, np.ndarray], list[np.ndarray]]
Json = dict[str, Any]


def detect(
    run: Run, detectors: Sequence[Json], limits: Json, frame: np.ndarray, confidence: float | None
) -> list[Detection]:
    """The first head of the first detector is the expert's own. Every other head is a specialist."""
    heads = [head for detector in detectors for head in detector["heads"]]
    own_rule, *rules = (Arbitration.from_json(h["arbitration"]) if "arbitration" in h else ALL_LABELS for h in heads)
    lowest = lowest_score(rules, confidence)
    own, *claims = (found for detector in detectors for found in _find(run, detector, limits, frame, lowest))
    embedders = [head["embedder"] and head["embedder"]["file"] for head in heads[1:]]
    cases = list(map(SpecialistClaims, rules, claims, embedders))
    return verdict(frame, own, own_rule, cases, lambda file, crops: run(file, crops)[0], confidence)


def _find(run: Run, detector: Json, limits: Json, frame: np.ndarray, lowest: float) -> list[list[Detection]]:
    letterbox = Letterbox.of(frame, detector["long_side"], detector["stride"])
    outputs = run(detector["file"], letterbox.image)
    return [
        detections_of(outputs[3 * index : 3 * index + 3], head["classes"], letterbox, lowest, limits)
        for index, head in enumerate(detector["heads"])
    ]
