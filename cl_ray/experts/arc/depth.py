"""How much of the base a branch owns, and choosing that from short trial runs."""

from collections.abc import Callable

from cl_ray.errors import ConfigError
from cl_ray.store import Network

ENOUGH = 0.95
"""A depth is enough if it reaches this share of the mAP that owning all of the base does."""
TRIAL_SHARE, MOST_TRIAL_STEPS = 0.15, 400
FEWEST_FOR_NECK = 120
"""A whole copy starts slowly, so in a shorter trial the neck keeps up with it even where it will end far behind."""


def first_layer(base: Network, depth: str | int) -> int:
    backbone, rest = (len(base.architecture["model"][part]) for part in ("backbone", "head"))
    head = backbone + rest - 1
    layer = {"head": head, "neck": backbone, "all": 0}[depth] if isinstance(depth, str) else depth
    if layer > head:
        raise ConfigError(f"depth: there is no layer {depth}; this detector's head is layer {head}.")
    return layer


def trial_steps(steps: int) -> int:
    return min(MOST_TRIAL_STEPS, max(1, round(steps * TRIAL_SHARE)))


def shallowest_enough(score: Callable[[str], float], steps: int) -> tuple[str, dict[str, float]]:
    """The depth, and the held-out score of each one tried. `steps` are those of the full run."""
    scores = {"all": score("all")}
    for depth in ("head", "neck") if trial_steps(steps) >= FEWEST_FOR_NECK else ("head",):
        scores[depth] = score(depth)
        if scores[depth] >= ENOUGH * scores["all"]:
            return depth, scores
    return "all", scores
