"""A bounded cache of remote objects on this node's disk, so that only the first epoch downloads them."""

import contextlib
import hashlib
import os
import threading
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cl_ray.core.errors import ConfigError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

DEFAULT_BYTES = 10 * 2**30
# Times and sizes can stay the same when an object changes, so a backend that has none of these is not cached.
_CONTENT_TAGS = ("ETag", "etag", "generation", "md5Hash")
_room: dict[Path, int] = {}  # What this process may write before it measures the folder again.
_writing = threading.Lock()


def fetch(fs: "AbstractFileSystem", path: str, info: dict[str, Any], span: tuple[int, int] | None = None) -> bytes:
    """The object that `info` has just described, or the bytes in `span` of it."""
    start, end = span or (None, None)
    tag = content_tag(info)
    if not (tag and _limit()):
        return fs.cat_file(path, start=start, end=end)
    entry = _folder() / hashlib.sha256(repr((fs.protocol, path, tag, span)).encode()).hexdigest()
    with contextlib.suppress(OSError):
        os.utime(entry)
        stored = entry.read_bytes()
        if len(stored) == (span[1] - span[0] if span else info["size"]):
            return stored
    content = fs.cat_file(path, start=start, end=end)
    if content_tag(fs.info(path)) == tag:  # Or else it changed during the download.
        with contextlib.suppress(OSError):  # A full or read-only disk costs only speed.
            _store(entry, content)
    return content


def content_tag(info: dict[str, Any]) -> str | None:
    return next((str(info[key]) for key in _CONTENT_TAGS if info.get(key)), None)


def _folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "cl-ray")
    return Path(os.environ.get("CL_RAY_CACHE_DIR") or default).expanduser() / "objects"


def _limit() -> int:
    text = os.environ.get("CL_RAY_CACHE_BYTES") or str(DEFAULT_BYTES)
    if not text.isdecimal():
        raise ConfigError(f"CL_RAY_CACHE_BYTES is {text!r}. Give a whole number of bytes, or 0 for no cache.")
    return int(text)


def _store(entry: Path, content: bytes) -> None:
    folder, limit = entry.parent, _limit()
    if len(content) > limit // 2:
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _writing:
        if _room.get(folder, -1) < len(content):
            _room[folder] = max(limit // 20, len(content))
            _evict(folder, limit - _room[folder])
        _room[folder] -= len(content)
    draft = entry.with_name(uuid.uuid4().hex * 2)
    try:
        draft.write_bytes(content)
        draft.replace(entry)
    finally:
        draft.unlink(missing_ok=True)


def _evict(folder: Path, keep: int) -> None:
    """Leave the `keep` most recently used bytes."""
    entries = []
    for entry in folder.glob("[0-9a-f]" * 64):
        with contextlib.suppress(FileNotFoundError):  # Other processes evict too.
            status = entry.stat()
            entries.append((status.st_mtime_ns, status.st_size, entry))
    for _, size, entry in sorted(entries, reverse=True):
        keep -= size
        if keep < 0:
            entry.unlink(missing_ok=True)


os.register_at_fork(before=_writing.acquire, after_in_parent=_writing.release, after_in_child=_writing.release)
