"""Which frozen YOLO a domain or class grows from."""

from cl_ray import files
from cl_ray.config import TrainSettings
from cl_ray.errors import ConfigError
from cl_ray.learning.steps import Plan
from cl_ray.store import Network

DEFAULT_BASE = "yolo11n.pt"
DEFAULT_SIZE = 640


def stored_bases(plan: Plan) -> list[Network]:
    """The distinct bases of the live YOLO experts, oldest first."""
    versions = sorted(plan.live("domain").values(), key=lambda version: version.created)
    return distinct([version.networks[0].root for version in versions])


def distinct(networks: list[Network]) -> list[Network]:
    return [n for index, n in enumerate(networks) if n.kind == "yolo" and n not in networks[:index]]


def long_side(train: TrainSettings) -> int | None:
    if isinstance(train.image_size, tuple):
        raise ConfigError("train.image_size: a detector takes one number, the long side, such as 640.")
    return train.image_size


def resized(base: Network, train: TrainSettings) -> Network:
    size = long_side(train) or base.preprocessing["long_side"]
    return base.model_copy(update={"preprocessing": {**base.preprocessing, "long_side": size}})


def choose_base(plan: Plan, weights: str | None, train: TrainSettings, *, exact: bool = False) -> Network:
    """The given checkpoint, or else the store's base, or else the default. A base in the store keeps its size."""
    stored = stored_bases(plan)
    if stored and not weights:
        return resized(stored[0], train)
    from cl_ray.experts.yolo.adoption import adopt

    base = adopt(weights or DEFAULT_BASE, DEFAULT_SIZE, plan.objects, exact)
    return resized(next((known for known in stored if known.weights == base.weights and not exact), base), train)


def is_available(weights: str) -> bool:
    """A bare name is Ultralytics' to fetch."""
    return "/" not in weights or files.exists(weights)
