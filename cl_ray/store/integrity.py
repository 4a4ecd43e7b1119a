"""Whether a store still holds all that its revisions name."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field

from cl_ray.core.errors import StoreError
from cl_ray.io import files
from cl_ray.store.objects import RECORD, TENSORS
from cl_ray.store.records import Manifest, Version
from cl_ray.store.store import Store, StoreLocation

ROUTER, BACKBONE = "the router", "the shared backbone"


def missing_files(store: Store, version: Version) -> list[str]:
    """The locations of the version's tensor files that are gone. None is read: that is for `verify`."""
    locations = (store.objects.location(digest, TENSORS) for digest in sorted(version.tensor_files))
    return [location for location in locations if not files.exists(location)]


def readable_version(store: Store, digest: str) -> Version | None:
    try:
        return store.version(digest)
    except StoreError:
        return None


def whole_version(store: Store, digest: str) -> Version | None:
    """None if its record is damaged or any of its files is gone, so that it has to be learned again."""
    version = readable_version(store, digest)
    return None if version is None or missing_files(store, version) else version


def readable_manifest(store: Store, revision: int) -> Manifest | None:
    """One of a newer format is refused, since it is not damaged."""
    try:
        return store.manifest(revision)
    except StoreError as error:
        if error.__cause__ is None:
            raise
        return None


@dataclass(frozen=True)
class Damage:
    file: str
    """Its path within the store."""
    fault: str
    """`missing` or `corrupted`."""
    used_by: list[str]
    """What is live or staged and needs it. Empty if only earlier revisions do."""
    remedy: str


@dataclass
class Verification:
    checked: int = 0
    """The number of files that were read, and are whole."""
    collected: int = 0
    """Weights of earlier revisions that are gone, as `gc --keep` leaves them. They are no damage."""
    damage: list[Damage] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether all that is live or staged is whole."""
        return not any(damage.used_by for damage in self.damage)


def verify(store: StoreLocation) -> Verification:
    """Read every file that a store's revisions name, and compare it with its checksum. Nothing is changed.

    Args:
        store: The store's folder or URI. `STORE@REVISION` checks it as it was.

    Returns:
        Whether what is in service is `ok`, and the `damage`: each file, what uses it, and the remedy.

    Example:
        >>> cl_ray.verify("runs/roads").ok
        True
    """
    opened, found = Store(store), Verification()
    revisions = opened.revisions()
    users: dict[str, set[str]] = defaultdict(set)
    for revision in revisions:
        is_newest = revision == revisions[-1]
        if not (manifest := readable_manifest(opened, revision)):
            remedy = "Restore it from a backup, or delete it" + (" to undo that change." if is_newest else ".")
            found.damage.append(
                Damage(f"revisions/{revision:08d}.json", "corrupted", ["the store"] * is_newest, remedy)
            )
            continue
        found.checked += 1
        for user, name in _named_by(opened, manifest):
            users[name] |= {user} if is_newest else set()
    for name, used_by in sorted(users.items()):
        fault = _fault(opened, name)
        if not fault:
            found.checked += 1
        elif fault == "missing" and name.endswith(TENSORS) and not used_by:
            found.collected += 1
        else:
            found.damage.append(Damage(f"objects/{name}", fault, sorted(used_by), _remedy(fault, used_by)))
    return found


def _named_by(store: Store, manifest: Manifest) -> list[tuple[str, str]]:
    """Each file under objects/, with what uses it."""
    named = [(ROUTER, manifest.router.extractor + TENSORS)] if manifest.router.extractor else []
    for name, entry in manifest.entries.items():
        for digest in filter(None, (entry.live, entry.staged)):
            version = readable_version(store, digest)
            named.append((name, digest + RECORD))
            named += [(name, file + TENSORS) for file in (version.tensor_files if version else ())]
            if version and manifest.task == "segmentation" and (backbone := version.networks[0].base):
                named.append((BACKBONE, backbone.weights + TENSORS))
    return named


def _fault(store: Store, name: str) -> str | None:
    if not files.exists(location := f"{store.objects.folder}/{name}"):
        return "missing"
    with files.stream(location) as content:  # Past the node's cache, which may hold a good copy.
        digest = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
    return None if name.startswith(digest) else "corrupted"


def _remedy(fault: str, used_by: set[str]) -> str:
    if not used_by:
        return "Restore it from a backup if you need that revision."
    if ROUTER in used_by:
        return "Restore it from a backup, or copy it from another store: it is the router's pretrained network."
    if BACKBONE in used_by:
        return "Restore it from a backup, or copy it from any store with the same expert.encoder, such as a new one."
    first = "delete it and " if fault == "corrupted" else ""
    return f"Restore it from a backup, or {first}run the command that learned {min(used_by)} again."
