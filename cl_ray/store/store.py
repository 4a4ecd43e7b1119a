"""Reading a store, and adding the next revision to it."""

import json
import os
import posixpath
import re
from collections.abc import Callable
from typing import Any, TypeVar

from cl_ray.core.errors import StoreError
from cl_ray.io import files
from cl_ray.io.writing import claim
from cl_ray.store.objects import RECORD, Objects
from cl_ray.store.records import FORMAT, TRAINED_ON, Entry, Kind, Manifest, Version, digest_of, now

StoreLocation = str | os.PathLike[str]
_Record = TypeVar("_Record", Manifest, Version)


class Store:
    """A folder or URI. `STORE@REVISION` is read as it was then, and cannot be changed."""

    def __init__(self, location: StoreLocation) -> None:
        self.location, self.pinned = files.locate(location), None
        if (pin := re.fullmatch(r"(.+)@(\d+)", self.location)) and not self.exists():
            self.location, self.pinned = pin[1].rstrip("/"), int(pin[2])
        self.objects = Objects(f"{self.location}/objects")
        self.jobs = f"{self.location}/jobs"
        self.logs = f"{self.location}/logs"
        self._versions: dict[str, Version] = {}

    def __str__(self) -> str:
        return self.location if self.pinned is None else f"{self.location}@{self.pinned}"

    def exists(self) -> bool:
        return bool(self._listed())

    def revisions(self) -> list[int]:
        numbers = self._listed()
        if not numbers:
            raise StoreError(f"{self.location} is not a store. `train`, `add-domain` and `add-class` create one.")
        if self.pinned is not None and self.pinned not in numbers:
            raise StoreError(f"{self.location} has no revision {self.pinned}; it has 1 to {numbers[-1]}.")
        return [number for number in numbers if self.pinned is None or number <= self.pinned]

    def manifest(self, revision: int | None = None) -> Manifest:
        location = self._manifest_location(revision or self.revisions()[-1])
        return _parse(Manifest, files.read_bytes(location), location)

    def version(self, digest: str) -> Version:
        if digest not in self._versions:
            content = self.objects.get(digest, RECORD)
            self._versions[digest] = _parse(Version, content, self.objects.location(digest, RECORD))
        return self._versions[digest]

    def live(self, manifest: Manifest, kind: Kind) -> dict[str, Version]:
        """In the order of their names, so that the order of learning cannot matter."""
        entries = sorted(manifest.entries.items())
        return {name: self.version(entry.live) for name, entry in entries if entry.live and entry.kind == kind}

    def as_if_promoted(self, manifest: Manifest, name: str) -> Manifest:
        """`manifest`, with the staged version of `name` in service. Nothing is written."""
        staged = {each: entry for each, entry in manifest.entries.items() if entry.staged}
        if name not in staged:
            others = f"Staged: {', '.join(staged)}." if staged else "Nothing is staged."
            raise StoreError(f"{self} has no staged version of {name}. {others}")
        promoted = Entry(kind=staged[name].kind, history=(*staged[name].history, staged[name].staged))
        return manifest.model_copy(update={"entries": {**manifest.entries, name: promoted}})

    def trained_on(self, version: Version) -> set[int] | None:
        """The `Report.frame_ids` of the frames that a version trained on. None if it is too old to have a record."""
        if TRAINED_ON not in version.attachments:
            return None
        return set(self.objects.get_arrays(version.attachments[TRAINED_ON])["ids"].tolist())

    def put_version(self, version: Version) -> str:
        return self.objects.put(_encode(version), RECORD)

    def create(self, manifest: Manifest) -> Manifest:
        """Write the first revision. If another writer already has, return the store as it now is."""
        self.require_writable()
        return manifest if self._claim(manifest) else self.manifest()

    def commit(self, change: Callable[[Manifest], Manifest]) -> Manifest:
        """Apply `change` to the newest manifest, and again to the winner's whenever a race is lost."""
        self.require_writable()
        while True:
            current = self.manifest()
            stamp = {"format": FORMAT, "revision": current.revision + 1, "time": now()}
            changed = change(current).model_copy(update=stamp)
            if self._claim(changed):
                return changed

    def require_writable(self) -> None:
        if self.pinned is not None:
            raise StoreError(f"{self} is a past revision and cannot be changed. Leave out @{self.pinned}.")

    def _claim(self, manifest: Manifest) -> bool:
        return claim(self._manifest_location(manifest.revision), _encode(manifest))

    def _manifest_location(self, revision: int) -> str:
        return f"{self.location}/revisions/{revision:08d}.json"

    def _listed(self) -> list[int]:
        with files.explained(self.location, kind=StoreError):
            fs, path = files.filesystem(f"{self.location}/revisions")
            try:
                names = [posixpath.basename(name) for name in fs.ls(path, detail=False)]
            except (FileNotFoundError, NotADirectoryError):
                return []
        return sorted(int(name[:8]) for name in names if re.fullmatch(r"\d{8}\.json", name))


def _encode(record: Manifest | Version) -> bytes:
    content = record.model_dump(mode="json")
    return json.dumps({**content, "checksum": digest_of(content)}, indent=1).encode()


def _parse(model: type[_Record], data: bytes, location: str) -> _Record:
    try:
        content: dict[str, Any] = json.loads(data)
        if content["format"] > FORMAT:
            raise StoreError(
                f"{location} has format {content['format']}, from a newer cl-ray; this one reads format {FORMAT}. "
                "Upgrade cl-ray."
            )
        if content.pop("checksum") != digest_of(content):
            raise ValueError("it does not match its checksum")
        return model.model_validate(content)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise StoreError(
            f"{location} is corrupted: {error}. Restore it from a backup, or read an earlier STORE@REVISION."
        ) from error
