"""Freeing the space that no revision needs."""

import posixpath
import re
import time
from dataclasses import dataclass, field

from cl_ray.core.errors import StoreError
from cl_ray.io import files
from cl_ray.store.integrity import readable_manifest, readable_version
from cl_ray.store.objects import RECORD, TENSORS
from cl_ray.store.store import Store, StoreLocation

# Nothing else in the folder is ours to delete.
_OURS = re.compile(r"objects/[0-9a-f]{64}\.(safetensors|json)|(objects|revisions)/\w+\.partial|jobs/[0-9a-f]{16}.+")


@dataclass(frozen=True)
class Collected:
    files: list[str]
    bytes: int
    damaged: list[str] = field(default_factory=list)
    """Manifests and records that cannot be read. Whatever they might use was kept."""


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
        The `files`, their size in `bytes`, and any `damaged` records, for whose sake more was kept.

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
        uses = _uses(opened, keep)
        garbage = {name for name in sizes if not uses.needs(name)}
        leftovers = {name for name in garbage if _digest(name) not in uses.listed}
        if any(time.time() - fs.modified(f"{root}/{name}").timestamp() < min_age for name in leftovers):
            garbage -= leftovers
        # Jobs' results go before the objects that they name, or a gc cut short would leave them naming nothing.
        for name in () if dry_run else sorted(garbage, key=lambda name: not name.startswith("jobs/")):
            fs.rm_file(f"{root}/{name}")
    return Collected(sorted(garbage), sum(sizes[name] for name in garbage), sorted(uses.damaged))


@dataclass
class _Uses:
    listed: set[str] = field(default_factory=set)
    """The weights that any revision lists."""
    needed: set[str | None] = field(default_factory=set)
    damaged: set[str] = field(default_factory=set)
    in_doubt: set[str] = field(default_factory=set)
    """The suffixes of the objects that something damaged might name."""

    def needs(self, name: str) -> bool:
        return _digest(name) in self.needed or (name.startswith("objects/") and name.endswith(tuple(self.in_doubt)))


def _uses(store: Store, keep: int | None) -> _Uses:
    revisions, uses = store.revisions(), _Uses()
    for revision in revisions:
        is_kept = keep is None or revision in revisions[-max(keep, 1) :]
        if not (manifest := readable_manifest(store, revision)):
            uses.damaged.add(f"revisions/{revision:08d}.json")
            uses.in_doubt |= {RECORD, TENSORS} if is_kept else {RECORD}
            continue
        uses.needed.add(manifest.router.extractor)
        for entry in manifest.entries.values():
            # Its past too, in case the manifests that made those versions live have been deleted as damaged.
            for digest in filter(None, (*entry.history, *entry.rolled_back, entry.staged)):
                keeps_weights = keep is None or (is_kept and digest in (entry.live, entry.staged))
                uses.needed.add(digest)
                if version := readable_version(store, digest):
                    uses.listed |= version.tensor_files
                    uses.needed |= version.tensor_files if keeps_weights else set()
                else:
                    uses.damaged.add(f"objects/{digest}{RECORD}")
                    uses.in_doubt |= {TENSORS} if keeps_weights else set()
    return uses


def _digest(name: str) -> str:
    return posixpath.basename(name).partition(".")[0]
