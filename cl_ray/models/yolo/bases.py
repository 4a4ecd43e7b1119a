"""Which frozen YOLO a domain or class grows from."""

from collections.abc import Iterable, Sequence

from cl_ray.config import TrainSettings
from cl_ray.core.errors import ConfigError
from cl_ray.store import Network, Objects

DEFAULT_BASE = "yolo11n.pt"


def distinct_bases(networks: Iterable[Network]) -> list[Network]:
    """The YOLO detectors among `networks`, each once."""
    bases = [network for network in networks if network.kind == "yolo"]
    return [base for index, base in enumerate(bases) if base not in bases[:index]]


def resized(base: Network, train: TrainSettings) -> Network:
    if isinstance(train.image_size, tuple):
        raise ConfigError("train.image_size: a detector takes one number, the long side, such as 640.")
    size = train.image_size or base.preprocessing["long_side"]
    return base.model_copy(update={"preprocessing": {**base.preprocessing, "long_side": size}})


def choose_base(
    weights: str | None, train: TrainSettings, stored: Sequence[Network], objects: Objects, *, exact: bool = False
) -> Network:
    """The given checkpoint, or else the store's oldest base, or else the default. A stored base keeps its size."""
    stored = distinct_bases(stored)
    if stored and not weights:
        return resized(stored[0], train)
    from cl_ray.models.yolo.adoption import adopt

    base = adopt(weights or DEFAULT_BASE, None, objects, exact)
    return resized(next((known for known in stored if known.weights == base.weights and not exact), base), train)


def is_retrained_whole(network: Network) -> bool:
    """Whether a branch owns every layer and answers for every class, and so needs nothing of its base."""
    owns_layers = network.kind == "branch" and network.architecture["depth"] == "all"
    return owns_layers and set(network.root.classes) <= set(network.classes)
