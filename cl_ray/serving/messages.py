"""What the reconciler, the routers and the experts tell each other."""

from dataclasses import dataclass, field

from prometheus_client import Metric

from cl_ray.core.results import Detection


@dataclass(frozen=True)
class Recipe:
    """All that decides an expert's answers. The digests are those of Version records."""

    domain: str
    digest: str
    class_digests: tuple[str, ...]


@dataclass(frozen=True)
class Group:
    """The domains of one group run in one Serve application, whose replicas each hold all of them."""

    domain: str | None
    """Whose own it is. None if it is shared."""
    key: str
    """A digest of what its replicas cannot change while they run: the frozen network, settings and environment."""
    gpus: float
    """What each replica reserves."""


@dataclass(frozen=True)
class TrialResult:
    """An expert's classes, or why it cannot answer."""

    classes: tuple[str, ...] = ()
    problem: str | None = None


@dataclass(frozen=True)
class Release:
    """A recipe that has been seen to work, and the Serve application that runs it."""

    recipe: Recipe
    group: Group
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

    mask: bytes | None = field(default=None, repr=False)
    detections: list[Detection] | None = None
