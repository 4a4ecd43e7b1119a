"""How much of the base a branch owns, and choosing that from short trial runs."""

from collections.abc import Callable

from cl_ray.errors import ConfigError
from cl_ray.store import Network

ENOUGH = 0.95
"""A depth is enough if it reaches this share of the mAP that owning all of the base does."""


def first_layer(base: Network, depth: str | int) -> int:
    backbone, rest = (len(base.architecture["model"][part]) for part in ("backbone", "head"))
    head = backbone + rest - 1
    layer = {"head": head, "neck": backbone, "all": 0}[depth] if isinstance(depth, str) else depth
    if layer > head:
        raise ConfigError(f"depth: there is no layer {depth}; this detector's head is layer {head}.")
    return layer


def shallowest_enough(score: Callable[[str], float]) -> tuple[str, dict[str, float]]:
    """The depth, and the held-out score of each one tried."""
    scores = {"all": score("all")}
    for depth in ("head", "neck"):
        scores[depth] = score(depth)
        if scores[depth] >= ENOUGH * scores["all"]:
            return depth, scores
    return "all", scores
