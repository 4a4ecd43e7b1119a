"""What a command does about one name, and whether there is anything to do."""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from cl_ray.config import Config, DataSpec
from cl_ray.core.errors import ConfigError, StoreError, choices, redact
from cl_ray.engine.jobs import Job
from cl_ray.io import files
from cl_ray.learning.datasets import Checked, checked
from cl_ray.learning.jobs import Reference
from cl_ray.learning.parents import ExpertPlan, Parent
from cl_ray.models.kinds import kind_of
from cl_ray.models.yolo.specialists.spec import SpecialistSpec
from cl_ray.store import Entry, Manifest, Network, Store, Version
from cl_ray.store.integrity import whole_version
from cl_ray.store.objects import Pending
from cl_ray.store.records import Kind, digest_of

EXTENSION = "extension of "
"""With the extended version's id, the name of an input."""
_SECTIONS = {"expert", "train", "router", "specialist", "bridge"}


@dataclass(frozen=True)
class Identity:
    """Learning settings and the contents of the inputs: never paths, addresses or resources."""

    settings: dict[str, Any]
    inputs: dict[str, str]
    """An input that is gone is left out."""

    @classmethod
    def extending(cls, live: Version, data: Checked) -> Self:
        """It keeps the first data's place, so that the config that first learned the name leaves it as it is."""
        return cls(live.settings, {**live.inputs, EXTENSION + live.id: data.report.fingerprint})

    def version_id(self, parent: str | None, pooled: Mapping[str, str] = {}) -> str:
        return digest_of([self.settings, self.inputs, parent, *([dict(pooled)] if pooled else [])])[:12]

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
    pooled: Mapping[str, str] = field(default_factory=dict)
    """What identifies the statistics of each domain that the expert may pool."""
    reference: Reference | None = None
    as_parent: Parent | None = None
    """A new domain's expert, as another of the same command would start from it."""
    specialists: Sequence[SpecialistSpec] = ()
    """For a class: one for each base."""

    @property
    def job_inputs(self) -> Any:
        return self.name, self.identity

    @property
    def parent_id(self) -> str | None:
        return self.known.parent if self.known else self.parent.id if self.parent else None

    @property
    def version_id(self) -> str:
        return self.known.id if self.known else self.identity.version_id(self.parent_id, self.pooled)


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
    new_bases: list[Network] = field(default_factory=list)
    """The frozen networks that this command has chosen so far."""
    _versions: dict[str, Version | None] = field(default_factory=dict)

    @property
    def jobs(self) -> list[Job]:
        """Each after those that it needs."""
        ordered: dict[str, Job] = {}

        def add(job: Job) -> None:
            if job.key not in ordered:
                for need in job.needs.values():
                    add(need)
                ordered[job.key] = job

        for step in self.steps.values():
            for job in step.jobs.values():
                add(job)
        return list(ordered.values())

    def live(self, kind: Kind) -> dict[str, Version]:
        """Without those that have lost a file: nothing can start from them, and they can be learned again."""
        entries = sorted(self.manifest.entries.items())
        return {name: whole for name, entry in entries if entry.kind == kind and (whole := self._whole(entry.live))}

    def to_extend(self, name: str, kind: Kind) -> Version:
        if name not in (live := self.live(kind)):
            raise ConfigError(f"{self.store} has no live {kind} named {name!r} to extend. {choices(name, live)}")
        return live[name]

    def staged(self, name: str) -> Version | None:
        entry = self.manifest.entries.get(name)
        return self._whole(entry.staged) if entry else None

    def precedent(self, name: str) -> Network | None:
        """The domain's own expert, or else the first that the store ever held. Open settings keep to its kind."""
        entries = {each: entry for each, entry in self.manifest.entries.items() if entry.kind == "domain"}
        if name in entries and (own := self._readable([entries[name].live or entries[name].staged])):
            return own[0].networks[0]
        versions = self._readable(next(iter(e.history or e.rolled_back), e.staged) for e in entries.values())
        return versions[0].networks[0] if versions else None

    def live_parents(self) -> dict[str, Parent]:
        return {name: Parent.stored(version) for name, version in self.live("domain").items()}

    def stored_bases(self) -> list[Network]:
        """The frozen networks of the live experts, oldest first, and then those that this command brings."""
        versions = self._readable(entry.live for entry in self.manifest.entries.values() if entry.kind == "domain")
        bases = (kind_of(version.networks[0]).base_of(version.networks[0]) for version in versions)
        return [*filter(None, bases), *self.new_bases]

    def checked(self, spec: DataSpec, *, labels_optional: bool = False) -> Checked:
        return checked(spec, self.manifest.task, labels_optional=labels_optional)

    def recall(self, name: str, kind: Kind, identity: Identity) -> Step:
        """A step that holds the matching stored version, or else the reason to learn."""
        entry = self.manifest.entries.get(name) or Entry(kind=kind)
        stored = [(entry.live, "already learned"), (entry.staged, "already learned, and staged")]
        for digest, reason in [*stored, *((digest, "rolled back") for digest in entry.rolled_back)]:
            if (version := self._whole(digest)) and not identity.differences(version):
                gone = "; its data is gone" if "data" in version.inputs and "data" not in identity.inputs else ""
                return Step(name, kind, reason + gone, known=version)
        if live := self._whole(entry.live):
            return Step(name, kind, f"{', '.join(identity.differences(live))} changed", identity=identity)
        return Step(name, kind, "its files are missing" if entry.live else "new", identity=identity)

    def _whole(self, digest: str | None) -> Version | None:
        if digest and digest not in self._versions:
            self._versions[digest] = whole_version(self.store, digest)
        return self._versions[digest] if digest else None

    def _readable(self, digests: Iterable[str | None]) -> list[Version]:
        """Oldest first, and whether or not their weights are still there."""
        versions = []
        for digest in filter(None, digests):
            with suppress(StoreError):
                versions.append(self.store.version(digest))
        return sorted(versions, key=lambda version: version.created)


def is_gone(location: str) -> bool:
    return not (files.is_file(location) or (files.exists(location) and files.walk(location)))


def is_available(weights: str) -> bool:
    """A bare name is Ultralytics' to fetch."""
    return "/" not in weights or files.exists(weights)


def source_of(spec: DataSpec) -> dict[str, Any]:
    described = spec.model_dump(mode="json", include=set(DataSpec.model_fields), exclude_none=True)
    return described | {key: redact(described[key]) for key in ("data", "labels") if key in described}


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flatten(value, f"{prefix}{key}.") if key in _SECTIONS else {prefix + key: value}
    return flat
