"""Freeing the space that no revision needs."""

import posixpath
import re
import time
from dataclasses import dataclass

from cl_ray import files
from cl_ray.store.store import Store, StoreLocation

# Nothing else in the folder is ours to delete.
_OURS = re.compile(r"objects/[0-9a-f]{64}\.(safetensors|json)|(objects|revisions)/\w+\.partial|jobs/[0-9a-f]{16}.+")


@dataclass(frozen=True)
class Collected:
    files: list[str]
    bytes: int


def gc(store: StoreLocation, *, keep: int | None = None, min_age: float = 3600, dry_run: bool = False) -> Collected:
    """Delete what writes cut short and abandoned jobs left behind.

    With `keep`, also delete the weights that only revisions before the last `keep` use. Manifests and records always
    stay: a freed revision number could be claimed again by a slow writer. Files younger than `min_age` seconds may
    belong to a running command, and stay unless a revision has listed them.
    """
    opened = Store(store)
    opened.require_writable()
    fs, root = files.filesystem(opened.location)
    # Listed first: whatever is published from here on is either in the manifests below or not in this list.
    found = {
        path: info
        for folder in ("objects", "revisions", "jobs")
        for path, info in fs.find(f"{root}/{folder}", detail=True).items()
        if _OURS.fullmatch(path.removeprefix(f"{root}/"))
    }
    revisions = opened.revisions()
    listed, needed = set(), set()
    for revision in revisions:
        manifest = opened.manifest(revision)
        records = {digest for entry in manifest.entries.values() for digest in (entry.live, entry.staged) if digest}
        weights = {file for digest in records for file in opened.version(digest).tensor_files}
        listed |= weights
        needed |= records | {manifest.router.extractor}
        if keep is None or revision in revisions[-max(keep, 1) :]:
            needed |= weights

    def is_garbage(path: str) -> bool:
        digest = posixpath.basename(path).partition(".")[0]
        return digest not in needed and (digest in listed or time.time() - fs.modified(path).timestamp() >= min_age)

    garbage = sorted(filter(is_garbage, found))
    if not dry_run:
        for path in garbage:
            fs.rm_file(path)
    return Collected([path.removeprefix(f"{root}/") for path in garbage], sum(found[path]["size"] for path in garbage))
