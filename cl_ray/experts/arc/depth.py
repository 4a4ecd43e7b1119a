"""Choosing how much of the base a specialist must own, from short trial runs."""

from collections.abc import Callable

ENOUGH = 0.95
"""A depth is enough if it reaches this share of the mAP that owning all of the base does."""


def shallowest_enough(score: Callable[[str], float]) -> tuple[str, dict[str, float]]:
    """The depth, and the held-out score of each one tried."""
    scores = {"all": score("all")}
    for depth in ("head", "neck"):
        scores[depth] = score(depth)
        if scores[depth] >= ENOUGH * scores["all"]:
            return depth, scores
    return "all", scores
