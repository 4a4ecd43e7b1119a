"""A store's contents and past, as plain data."""

from typing import Any

from cl_ray.core.errors import redact
from cl_ray.store.integrity import missing_files, readable_manifest, readable_version
from cl_ray.store.records import Version
from cl_ray.store.store import Store, StoreLocation

_SHOWN = {"parent", "created", "metrics", "jobs", "settings", "pooled"}
_UNREADABLE: dict[str, Any] = dict.fromkeys(("version", "parent", "created")) | {
    "classes": [],
    **{key: {} for key in ("metrics", "jobs", "settings", "pooled")},
}


def describe(store: StoreLocation) -> dict[str, Any]:
    """List a store's live and staged domains and classes.

    Args:
        store: The store's folder or URI. `STORE@REVISION` reads it as it was.

    Returns:
        Its `task` and `revision`, and for each of its `domains` and `classes` the version, status and scores.
        One is `damaged` if its record cannot be read or a file of it is gone.

    Example:
        >>> [domain["name"] for domain in cl_ray.describe("runs/roads")["domains"]]
        ['day', 'night']
    """
    opened = Store(store)
    manifest = opened.manifest()
    live = {name: entry.live for name, entry in manifest.entries.items() if entry.live and entry.kind == "domain"}
    domains = {name: found for name in sorted(live) if (found := readable_version(opened, live[name]))}
    rows: dict[str, list[dict[str, Any]]] = {"domain": [], "class": []}
    for name, entry in sorted(manifest.entries.items()):
        for status, digest, reason in (("live", entry.live, None), ("staged", entry.staged, entry.staged_reason)):
            if digest:
                version = readable_version(opened, digest)
                row = _row(version, domains) if version else {**_UNREADABLE, "name": name}
                damaged = not version or bool(missing_files(opened, version))
                rows[entry.kind].append({**row, "status": status, "reason": reason, "damaged": damaged})
    return {
        "store": redact(opened.location),
        "revision": manifest.revision,
        "task": manifest.task,
        "router": manifest.router.kind,
        "domains": rows["domain"],
        "classes": rows["class"],
    }


def history(store: StoreLocation) -> list[dict[str, Any]]:
    """List a store's revisions.

    Args:
        store: The store's folder or URI.

    Returns:
        Each one's `revision`, `time` and `action`, oldest first.

    Example:
        >>> cl_ray.history("runs/roads")[0]["action"]
        'create'
    """
    opened = Store(store)
    manifests = {revision: readable_manifest(opened, revision) for revision in opened.revisions()}
    return [
        {"revision": revision, "time": found and found.time, "action": found.action if found else "(damaged)"}
        for revision, found in manifests.items()
    ]


def _row(version: Version, domains: dict[str, Version]) -> dict[str, Any]:
    row = {"name": version.name, "version": version.id, "classes": list(version.networks[0].classes)}
    row |= version.model_dump(include=_SHOWN)
    if version.kind == "class":
        bases = [specialist.root for specialist in version.networks]
        row["on_pinned_base"] = [name for name, domain in domains.items() if domain.networks[0].root not in bases]
    return row
