"""A store's contents and past, as plain data."""

from typing import Any

from cl_ray.core.errors import redact
from cl_ray.store.records import Version
from cl_ray.store.store import Store, StoreLocation


def describe(store: StoreLocation) -> dict[str, Any]:
    """List a store's live and staged domains and classes.

    Args:
        store: The store's folder or URI. `STORE@REVISION` reads it as it was.

    Returns:
        Its `task` and `revision`, and for each of its `domains` and `classes` the version, status and scores.

    Example:
        >>> [domain["name"] for domain in cl_ray.describe("runs/roads")["domains"]]
        ['day', 'night']
    """
    opened = Store(store)
    manifest = opened.manifest()
    domains = opened.live(manifest, "domain")
    rows: dict[str, list[dict[str, Any]]] = {"domain": [], "class": []}
    for _, entry in sorted(manifest.entries.items()):
        for status, digest, reason in (("live", entry.live, None), ("staged", entry.staged, entry.staged_reason)):
            if digest:
                rows[entry.kind].append({**_row(opened.version(digest), domains), "status": status, "reason": reason})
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
    manifests = map(opened.manifest, opened.revisions())
    return [manifest.model_dump(include={"revision", "time", "action"}) for manifest in manifests]


def _row(version: Version, domains: dict[str, Version]) -> dict[str, Any]:
    row = {"name": version.name, "version": version.id, "classes": list(version.networks[0].classes)}
    row |= version.model_dump(include={"parent", "created", "metrics", "jobs", "settings"})
    if version.kind == "class":
        bases = [specialist.root for specialist in version.networks]
        row["on_pinned_base"] = [name for name, domain in domains.items() if domain.networks[0].root not in bases]
    return row
