"""The changes that a name can undergo. Each is one new revision."""

from collections.abc import Callable
from typing import Any

from cl_ray.core.errors import StoreError, choices
from cl_ray.store.integrity import missing_files
from cl_ray.store.records import Entry, Manifest, Version
from cl_ray.store.store import Store, StoreLocation


def publish(
    store: Store,
    version: Version,
    expected: Entry | None,
    hold: Callable[[Manifest], str | None] = lambda manifest: None,
    defaults: dict[str, Any] | None = None,
) -> Manifest:
    """Make `version` live, or staged if `hold` gives a reason. `expected` is the entry that the writer last saw."""
    digest = store.put_version(version)

    def change(manifest: Manifest) -> Manifest:
        entry = _unchanged(manifest, version.name, expected) or Entry(kind=version.kind)
        _require_whole(store, digest)
        manifest = manifest.model_copy(update={"defaults": manifest.defaults if defaults is None else defaults})
        if reason := hold(manifest):
            entry = entry.model_copy(update={"staged": digest, "staged_reason": reason})
            return _with(manifest, version.name, entry, f"stage {version.name} {version.id}")
        return _with(manifest, version.name, _made_live(entry, digest), f"publish {version.name} {version.id}")

    return store.commit(change)


def promote(store: StoreLocation, name: str) -> Manifest:
    """Put a name's staged version into service.

    Args:
        store: The store's folder or URI.
        name: A domain or class.

    Returns:
        The store's new revision.

    Example:
        >>> cl_ray.promote("runs/roads", "night").revision
    """

    def promoted(entry: Entry) -> Entry:
        if not entry.staged:
            raise StoreError(f"{name} has no staged version to promote.")
        return _made_live(entry, entry.staged)

    return _edit(Store(store), name, "promote", promoted)


def rollback(store: StoreLocation, name: str) -> Manifest:
    """Undo the last publication or removal of a name.

    Args:
        store: The store's folder or URI.
        name: A domain or class.

    Returns:
        The store's new revision.

    Example:
        >>> cl_ray.rollback("runs/roads", "night").revision
    """

    def rolled_back(entry: Entry) -> Entry:
        if not entry.history:
            raise StoreError(f"{name} has no published version to roll back.")
        declined = (*entry.rolled_back, entry.live) if entry.live else entry.rolled_back
        return entry.model_copy(update={"history": entry.history[:-1], "rolled_back": declined})

    return _edit(Store(store), name, "rollback", rolled_back)


def remove(store: StoreLocation, name: str) -> Manifest:
    """Take a name out of service, with any staged version. `rollback` brings the live one back.

    Args:
        store: The store's folder or URI.
        name: A domain or class.

    Returns:
        The store's new revision.

    Example:
        >>> cl_ray.remove("runs/roads", "night").revision
    """

    def removed(entry: Entry) -> Entry:
        if not (entry.live or entry.staged):
            raise StoreError(f"{name} is already removed.")
        history = (*entry.history, None) if entry.live else entry.history
        return entry.model_copy(update={"history": history, "staged": None, "staged_reason": None})

    return _edit(Store(store), name, "remove", removed)


def _edit(store: Store, name: str, action: str, edit: Callable[[Entry], Entry]) -> Manifest:
    entries = store.manifest().entries
    if name not in entries:
        raise StoreError(f"{store} has no domain or class named {name!r}. {choices(name, entries)}")
    edited = edit(entries[name])

    def change(manifest: Manifest) -> Manifest:
        _unchanged(manifest, name, entries[name])
        if edited.live and edited.live != entries[name].live:
            _require_whole(store, edited.live)
        changed = _with(manifest, name, edited, f"{action} {name}")
        if {entry.kind for entry in changed.entries.values() if entry.live} == {"class"} and edited.kind == "domain":
            raise StoreError(f"{name} is the last domain, and the store's classes need one. Remove them first.")
        return changed

    return store.commit(change)


def _made_live(entry: Entry, digest: str) -> Entry:
    declined = tuple(other for other in entry.rolled_back if other != digest)
    return Entry(kind=entry.kind, history=(*entry.history, digest), rolled_back=declined)


def _with(manifest: Manifest, name: str, entry: Entry, action: str) -> Manifest:
    return manifest.model_copy(update={"entries": {**manifest.entries, name: entry}, "action": action})


def _unchanged(manifest: Manifest, name: str, expected: Entry | None) -> Entry | None:
    if manifest.entries.get(name) != expected:
        raise StoreError(
            f"{name} was changed by another command in the meantime, and that change stands. "
            "See `cl-ray history`, and run this again to replace it."
        )
    return expected


def _require_whole(store: Store, digest: str) -> None:
    if missing := missing_files(store, store.version(digest)):
        raise StoreError(
            f"{missing[0]} is missing, perhaps deleted by `gc --keep`, so that version cannot go live. Learn it again."
        )
