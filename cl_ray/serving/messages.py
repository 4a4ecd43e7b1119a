"""What the reconciler, the routers and the experts tell each other."""

from dataclasses import dataclass, field

from prometheus_client import Metric

from cl_ray.core.results import Detection


@dataclass(frozen=True)
class Recipe:
    """All that decides an expert's answers and replicas. The digests are those of Version records."""

    domain: str
    digest: str
    class_digests: tuple[str, ...]
    setup: str
    """A digest of the replica settings and the runtime environment."""


@dataclass(frozen=True)
class Release:
    """A recipe that has been seen to work, and the Serve application that runs it."""

    recipe: Recipe
    app: str
    version: str
    specialists: dict[str, str]
    """The version of each new class."""
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Service:
    """What is in service. The dicts are by domain."""

    store: str
    revision: int
    """The newest that was read. Domains that are starting, or have a problem, are behind it."""
    releases: dict[str, Release]
    replicas: dict[str, int]
    starting: list[str]
    problems: dict[str, str]
    store_problem: str | None = None
    draining: bool = False


@dataclass(frozen=True)
class RouterStatus:
    """A router's state."""

    apps: frozenset[str]
    """The experts that it may still call."""
    drained: bool
    metrics: list[Metric]


@dataclass(frozen=True)
class Reply:
    """An expert's, ready to send: a mask is a hundredth of its size as a PNG."""

    width: int
    height: int
    mask: bytes | None = field(default=None, repr=False)
    detections: list[Detection] | None = None
