"""mIoU, mAP and box matching: arrays in, numbers out."""

from typing import Any

HEADLINE = {"segmentation": "miou", "detection": "map"}


def headline(scores: dict[str, Any]) -> float | None:
    return scores.get("miou", scores.get("map"))


def per_class(scores: dict[str, Any]) -> dict[str, float]:
    """IoU or AP. Their mean is the headline."""
    return scores["iou" if "iou" in scores else "ap"]
