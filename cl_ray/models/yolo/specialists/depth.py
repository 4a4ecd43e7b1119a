"""Choosing how much of the base a specialist owns, from short trial runs."""

from collections.abc import Callable

ENOUGH = 0.95
"""A depth is enough if it reaches this share of the mAP that owning all of the base does."""
TRIAL_SHARE, MOST_TRIAL_STEPS = 0.15, 400
FEWEST_FOR_NECK = 120
"""A whole copy starts slowly, so in a shorter trial the neck keeps up with it even where it will end far behind."""


def trial_steps(steps: int) -> int:
    return min(MOST_TRIAL_STEPS, max(1, round(steps * TRIAL_SHARE)))


def shallowest_enough(score: Callable[[str], float], steps: int) -> tuple[str, dict[str, float]]:
    """The depth, and the held-out score of each one tried. `steps` are those of the full run."""
    scores = {"all": score("all")}
    if not scores["all"]:  # The trials tell nothing, and only a whole copy can learn any class.
        return "all", scores
    for depth in ("head", "neck") if trial_steps(steps) >= FEWEST_FOR_NECK else ("head",):
        scores[depth] = score(depth)
        if scores[depth] >= ENOUGH * scores["all"]:
            return depth, scores
    return "all", scores
