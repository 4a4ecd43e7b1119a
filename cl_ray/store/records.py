"""The JSON that a store holds. Any change here needs a new FORMAT and a migration."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cl_ray.config.base import Name, Task

FORMAT = 2
"""Format 2 adds fields that have defaults, so a record of format 1 reads as it is."""

TRAINED_ON = "trained_on"
"""The attachment that lists the frames that a version trained on, by content."""

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Kind = Literal["domain", "class"]


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Network(Record):
    """Weights, and all that is needed to build and feed them."""

    kind: str
    """A key of `models.kinds.KINDS`, or for a network that has a `base`, what it is to that base."""
    architecture: dict[str, Any]
    classes: tuple[str, ...]
    preprocessing: dict[str, Any]
    weights: Digest
    base: "Network | None" = None
    """The frozen detector that a branch grows from."""
    arbitration: dict[str, Any] | None = None
    embedder: Digest | None = None
    """The weights of the network that gives a specialist's claims a second look."""
    attachments: dict[str, Digest] = {}
    """Further tensor files that it needs to answer, by their role."""

    @property
    def root(self) -> "Network":
        return self.base or self

    @property
    def tensor_files(self) -> set[str]:
        own = {self.weights, *self.attachments.values(), *filter(None, [self.embedder])}
        return own | (self.base.tensor_files if self.base else set())


class Version(Record):
    """One outcome of learning a domain or a class."""

    format: int = FORMAT
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]
    name: Name
    kind: Kind
    settings: dict[str, Any]
    """The learning settings, without paths."""
    inputs: dict[str, str]
    """Checksums of the contents of the data and of any weights given."""
    parent: str | None = None
    """`name@id` of the expert that this one started from."""
    networks: tuple[Network, ...]
    """A domain's expert, or a class's specialists: one for each base."""
    router_part: Digest | None = None
    attachments: dict[str, Digest] = {}
    """Tensor files that only later learning and scoring need, by their role."""
    pooled: dict[str, float] = {}
    """`name@id` of each version whose statistics went into this one, and how much they counted."""
    metrics: dict[str, Any] = {}
    source: dict[str, Any] = {}
    """Where the data was, for `evaluate`. No part of the identity."""
    jobs: dict[str, dict[str, Any]] = {}
    libraries: dict[str, str] = {}
    created: str = Field(default_factory=now)

    @property
    def tensor_files(self) -> set[str]:
        own = {*self.attachments.values(), *filter(None, [self.router_part])}
        return own.union(*(network.tensor_files for network in self.networks))


class Entry(Record):
    """What a name stands for. The digests are those of Version records."""

    kind: Kind
    history: tuple[Digest | None, ...] = ()
    """The last is live, and None is a removal. A rollback drops the last."""
    staged: Digest | None = None
    staged_reason: str | None = None
    rolled_back: tuple[Digest, ...] = ()

    @property
    def live(self) -> str | None:
        return self.history[-1] if self.history else None


class RouterRecord(Record):
    kind: Literal["statistics", "autoencoder"]
    extractor: Digest | None = None
    preprocessing: dict[str, Any] = {}


class Manifest(Record):
    """The whole state of a store at one revision."""

    format: int = FORMAT
    revision: int = 1
    time: str = Field(default_factory=now)
    action: str = "create"
    task: Task
    router: RouterRecord
    defaults: dict[str, Any] = {}
    """The settings that `add-domain` starts from."""
    entries: dict[Name, Entry] = {}


def router_parts(domains: Mapping[str, Version]) -> dict[str, str | None]:
    return {name: version.router_part for name, version in domains.items()}
