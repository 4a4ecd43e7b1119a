"""What a command does about one name, and whether there is anything to do."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from cl_ray.config import Config, DataSpec
from cl_ray.core.errors import redact
from cl_ray.engine.jobs import Job
from cl_ray.io import files
from cl_ray.learning.datasets import Checked, checked
from cl_ray.learning.parents import ExpertPlan, Parent
from cl_ray.models.kinds import kind_of
from cl_ray.models.yolo.specialists.spec import SpecialistSpec
from cl_ray.store import Entry, Manifest, Network, Store, Version
from cl_ray.store.objects import Pending
from cl_ray.store.records import Kind, digest_of

_SECTIONS = {"expert", "train", "router", "specialist", "bridge"}


@dataclass(frozen=True)
class Identity:
    """Learning settings and the contents of the inputs: never paths, addresses or resources."""

    settings: dict[str, Any]
    inputs: dict[str, str]
    """An input that is gone is left out."""

    def version_id(self, parent: str | None) -> str:
        return digest_of([self.settings, self.inputs, parent])[:12]

    def differences(self, version: Version) -> list[str]:
        """A setting that the version's release did not have is no difference."""
        own, theirs = _flatten(self.settings), _flatten(version.settings)
        changed = [key for key, value in own.items() if theirs.get(key, value) != value]
        return changed + [name for name, digest in self.inputs.items() if version.inputs.get(name) != digest]


@dataclass(frozen=True)
class Step:
    name: str
    kind: Kind
    reason: str
    known: Version | None = None
    """The stored version that already is what was asked for."""
    identity: Identity = field(default_factory=lambda: Identity({}, {}))
    parent: Parent | None = None
    source: dict[str, Any] = field(default_factory=dict)
    networks: tuple[Network, ...] = ()
    """Those that need no job."""
    jobs: Mapping[str, Job] = field(default_factory=dict)
    trained_on: Set[int] = frozenset()
    """The ids of the frames that the new version learns from, and that an extended one had learned from."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """For each reason, how many files or frames of the data are not used."""
    frames: Sequence[str | bytes] = ()
    """What a domain's part of the router is fitted on."""
    expert: ExpertPlan | None = None
    """For a domain whose expert is trained."""
    as_parent: Parent | None = None
    """A new domain's expert, as another of the same command would start from it."""
    specialists: Sequence[SpecialistSpec] = ()
    """For a class: one for each base."""

    @property
    def parent_id(self) -> str | None:
        return self.known.parent if self.known else self.parent.id if self.parent else None

    @property
    def version_id(self) -> str:
        return self.known.id if self.known else self.identity.version_id(self.parent_id)


@dataclass(frozen=True)
class Plan:
    config: Config
    store: Store
    manifest: Manifest
    """As the command found it, or the first revision of a store that does not exist yet."""
    objects: Pending
    steps: dict[str, Step] = field(default_factory=dict)
    extend: bool = False
    """The data adds to what the live version of its name has learned, and does not replace it."""

    @property
    def jobs(self) -> list[Job]:
        return [job for step in self.steps.values() for job in step.jobs.values()]

    def live(self, kind: Kind) -> dict[str, Version]:
        return self.store.live(self.manifest, kind)

    def live_parents(self) -> dict[str, Parent]:
        return {
            name: Parent.finished(f"{name}@{version.id}", version.networks[0], version.router_part)
            for name, version in self.live("domain").items()
        }

    def stored_bases(self) -> list[Network]:
        """The frozen networks of the live experts, oldest first."""
        experts = [version.networks[0] for version in sorted(self.live("domain").values(), key=lambda v: v.created)]
        return [base for expert in experts if (base := kind_of(expert).base_of(expert))]

    def checked(self, spec: DataSpec, *, labels_optional: bool = False) -> Checked:
        return checked(spec, self.manifest.task, labels_optional=labels_optional)

    def recall(self, name: str, kind: Kind, identity: Identity) -> Step:
        """A step that holds the matching stored version, or else the reason to learn."""
        entry = self.manifest.entries.get(name) or Entry(kind=kind)
        stored = [(entry.live, "already learned"), (entry.staged, "already learned, and staged")]
        for digest, reason in [*stored, *((digest, "rolled back") for digest in entry.rolled_back)]:
            if digest and not identity.differences(version := self.store.version(digest)):
                gone = "; its data is gone" if "data" in version.inputs and "data" not in identity.inputs else ""
                return Step(name, kind, reason + gone, known=version)
        changed = identity.differences(self.store.version(entry.live)) if entry.live else []
        return Step(name, kind, f"{', '.join(changed)} changed" if changed else "new", identity=identity)


def is_gone(location: str) -> bool:
    return not (files.is_file(location) or (files.exists(location) and files.walk(location)))


def is_available(weights: str) -> bool:
    """A bare name is Ultralytics' to fetch."""
    return "/" not in weights or files.exists(weights)


def source_of(spec: DataSpec) -> dict[str, Any]:
    described = spec.model_dump(mode="json", include=set(DataSpec.model_fields), exclude_none=True)
    return {**described, "data": redact(spec.data)}


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flatten(value, f"{prefix}{key}.") if key in _SECTIONS else {prefix + key: value}
    return flat
