"""Freeing the space that no revision needs."""

import posixpath
import re
import time
from dataclasses import dataclass

from cl_ray.core.errors import StoreError
from cl_ray.io import files
from cl_ray.store.store import Store, StoreLocation

# Nothing else in the folder is ours to delete.
_OURS = re.compile(r"objects/[0-9a-f]{64}\.(safetensors|json)|(objects|revisions)/\w+\.partial|jobs/[0-9a-f]{16}.+")


@dataclass(frozen=True)
class Collected:
    files: list[str]
    bytes: int


def gc(store: StoreLocation, *, keep: int | None = None, min_age: float = 3600, dry_run: bool = False) -> Collected:
    """Delete what writes cut short and abandoned jobs left behind.

    Manifests and records always stay: a freed revision number could be claimed again by a slow writer.

    Args:
        store: The store's folder or URI.
        keep: Also delete the weights that only revisions before the last `keep` use.
        min_age: Leftovers go only once all of them are this many seconds old, since a command that is still
            checkpointing needs what it wrote hours ago.
        dry_run: Only say what would go.

    Returns:
        The files, and their size in bytes.

    Example:
        >>> cl_ray.gc("runs/roads", keep=5, dry_run=True).bytes
    """
    opened = Store(store)
    opened.require_writable()
    with files.explained(opened.location, "cleaned", StoreError):
        fs, root = files.filesystem(opened.location)
        # Listed first: whatever is published from here on is either in the manifests below or not in this list.
        sizes = {
            name: info["size"]
            for folder in ("objects", "revisions", "jobs")
            for path, info in fs.find(f"{root}/{folder}", detail=True).items()
            if _OURS.fullmatch(name := path.removeprefix(f"{root}/"))
        }
        listed, needed = _digests(opened, keep)
        garbage = {name for name in sizes if _digest(name) not in needed}
        leftovers = {name for name in garbage if _digest(name) not in listed}
        if any(time.time() - fs.modified(f"{root}/{name}").timestamp() < min_age for name in leftovers):
            garbage -= leftovers
        # Jobs' results go before the objects that they name, or a gc cut short would leave them naming nothing.
        for name in () if dry_run else sorted(garbage, key=lambda name: not name.startswith("jobs/")):
            fs.rm_file(f"{root}/{name}")
    return Collected(sorted(garbage), sum(sizes[name] for name in garbage))


def _digests(store: Store, keep: int | None) -> tuple[set[str], set[str | None]]:
    """The weights that any revision lists, and all the objects that stay."""
    revisions = store.revisions()
    listed, needed = set[str](), set[str | None]()
    for revision in revisions:
        manifest = store.manifest(revision)
        records = {digest for entry in manifest.entries.values() for digest in (entry.live, entry.staged) if digest}
        weights = {file for digest in records for file in store.version(digest).tensor_files}
        listed |= weights
        needed |= {*records, manifest.router.extractor}
        if keep is None or revision in revisions[-max(keep, 1) :]:
            needed |= weights
    return listed, needed


def _digest(name: str) -> str:
    return posixpath.basename(name).partition(".")[0]
