"""A bounded cache on this node's disk, for whatever is slow to fetch or to compute again."""

import hashlib
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO, Any, Literal, get_args

from cl_ray.core.errors import ConfigError
from cl_ray.io.scratch import scratch_folder

Section = Literal["objects", "features", "graphs"]
"""The folders of the cache. They share one limit, and nothing outside them is ever evicted."""
DEFAULT_BYTES = 10 * 2**30
# Times and sizes can stay the same when an object changes, so a backend that has none of these is not cached.
_CONTENT_TAGS = ("ETag", "etag", "generation", "md5Hash")
_room: dict[Path, int] = {}  # What this process may write before it measures the cache again.
_writing = threading.Lock()


@dataclass(frozen=True)
class DiskCache:
    """Any number of threads and processes may use it at once, and be killed at any moment: an entry is whole or absent.

    A key is any text that covers all that decides the content. A full or read-only disk costs only speed.
    """

    section: Section

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            if entry := self._touch(key):
                return entry.read_bytes()
        return None

    def put(self, key: str, content: bytes) -> None:
        self._store(key, BytesIO(content), len(content))

    @contextmanager
    def file(self, key: str, make: Callable[[Path], object]) -> Iterator[Path]:
        """For libraries that take a path. On a miss, `make` writes the file. Read it within the block."""
        if entry := self._touch(key):
            yield entry
            return
        with scratch_folder() as folder:
            make(made := folder / "entry")
            with made.open("rb") as content:
                self._store(key, content, made.stat().st_size)
            yield made

    def _entry(self, key: str) -> Path:
        return _root() / self.section / hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()

    def _touch(self, key: str) -> Path | None:
        """The entry, now the last to be evicted."""
        if not limit():
            return None
        entry = self._entry(key)
        with suppress(OSError):
            os.utime(entry)
        return entry if os.path.isfile(entry) else None

    def _store(self, key: str, content: IO[bytes], size: int) -> None:
        if not limit() or size > limit() // 2:
            return
        entry = self._entry(key)
        # Named as an entry is, so that one that a kill leaves behind is evicted in its turn.
        draft = entry.with_name(uuid.uuid4().hex * 2)
        with suppress(OSError):
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _make_room(size)
            try:
                with draft.open("wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(entry)
            finally:
                draft.unlink(missing_ok=True)


def limit() -> int:
    """In bytes. An entry of more than half of it is not kept."""
    text = os.environ.get("CL_RAY_CACHE_BYTES") or str(DEFAULT_BYTES)
    if not text.isdecimal():
        raise ConfigError(f"CL_RAY_CACHE_BYTES is {text!r}. Give a whole number of bytes, or 0 for no cache.")
    return int(text)


def content_tag(info: dict[str, Any]) -> str | None:
    """What changes whenever the content of the object that fsspec has described does."""
    return next((str(info[key]) for key in _CONTENT_TAGS if info.get(key)), None)


def _root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "cl-ray")
    return Path(os.environ.get("CL_RAY_CACHE_DIR") or default).expanduser()


def _make_room(size: int) -> None:
    root = _root()
    with _writing:
        if _room.get(root, -1) < size:
            _room[root] = max(limit() // 20, size)
            _evict(root, limit() - _room[root])
        _room[root] -= size


def _evict(root: Path, keep: int) -> None:
    """Leave the `keep` most recently used bytes."""
    entries = []
    for section in get_args(Section):
        for entry in (root / section).glob("[0-9a-f]" * 64):
            with suppress(FileNotFoundError):  # Other processes evict too.
                status = entry.stat()
                entries.append((status.st_mtime_ns, status.st_size, entry))
    for _, size, entry in sorted(entries, reverse=True):
        keep -= size
        if keep < 0:
            entry.unlink(missing_ok=True)


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(before=_writing.acquire, after_in_parent=_writing.release, after_in_child=_writing.release)
