"""Reading remote objects through the node's cache, so that only the first epoch downloads them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cl_ray.io.cache import DiskCache, content_tag

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Admit = Callable[[int], None]
"""May refuse an object by its size, before it is downloaded."""
Span = tuple[int, int] | None

RECENT_OBJECTS, RECENT_BYTES = 4, 16 * 2**20
_OBJECTS = DiskCache("objects")


@dataclass
class _Seen:
    infos: dict[str, dict[str, Any]] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    recent: dict[str, bytes] = field(default_factory=dict)
    """An image is read again for its header just after its pixels, and the disk cache may be off or full."""

    def keep(self, key: str, content: bytes) -> None:
        if len(content) <= RECENT_BYTES:
            self.recent = dict([*self.recent.items(), (key, content)][-RECENT_OBJECTS:])


_seen: ContextVar[_Seen | None] = ContextVar("seen", default=None)


@contextmanager
def assuming_unchanged() -> Iterator[None]:
    """Within this, the server is asked about an object once. A job's data must not change under it in any case."""
    token = _seen.set(_seen.get() or _Seen())
    try:
        yield
    finally:
        _seen.reset(token)


def info(fs: "AbstractFileSystem", path: str) -> dict[str, Any]:
    seen, name = _seen.get() or _Seen(), repr((fs.protocol, path))
    if name not in seen.infos:
        seen.infos[name] = fs.info(path)
    return seen.infos[name]


def read(fs: "AbstractFileSystem", path: str, admit: Admit, span: Span = None, tag: str | None = None) -> bytes:
    """An object, or the bytes in `span` of it. `tag` is its content tag, if the caller has just asked for that."""
    seen, key = _seen.get() or _Seen(), repr((fs.protocol, path, span))
    if (content := seen.recent.get(key)) is None:
        seen.tags[key], content = _through_cache(fs, path, admit, span, key, tag or seen.tags.get(key))
        seen.keep(key, content)
    admit(len(content))
    return content


def _through_cache(
    fs: "AbstractFileSystem", path: str, admit: Admit, span: Span, key: str, current: str | None
) -> tuple[str, bytes]:
    """An entry is a line with the object's tag, and then its content."""
    line, _, cached = (_OBJECTS.get(key) or b"").partition(b"\n")
    cached_tag = line.decode(errors="replace")
    if current and current == cached_tag:
        return cached_tag, cached
    download = _download_from_s3 if "s3" in fs.protocol else _download
    if (fresh := download(fs, path, admit, span, cached_tag)) is None:
        return cached_tag, cached
    tag, content = fresh
    if tag:
        _OBJECTS.put(key, f"{tag}\n".encode() + content)
    return fresh


def _download(fs: "AbstractFileSystem", path: str, admit: Admit, span: Span, unless: str) -> tuple[str, bytes] | None:
    """The object's tag and content, or None if its tag is still `unless`. Without a tag, it must not be cached."""
    described = info(fs, path)
    if (tag := content_tag(described)) == unless:
        return None
    start, end = span or (None, None)
    admit(span[1] - span[0] if span else described["size"] or 0)
    content = fs.cat_file(path, start=start, end=end)
    return tag if tag and content_tag(fs.info(path)) == tag else "", content


def _download_from_s3(fs: Any, path: str, admit: Admit, span: Span, unless: str) -> tuple[str, bytes] | None:
    """As `_download`, in one conditional request. Through fsspec's own calls it takes four."""
    from fsspec.asyn import sync
    from s3fs.core import _error_wrapper

    bucket, key, version = fs.split_path(path)
    options = {"IfNoneMatch": unless, "VersionId": version, "Range": span and f"bytes={span[0]}-{span[1] - 1}"}

    async def get() -> tuple[str, bytes]:
        given = {name: value for name, value in options.items() if value}
        response = await fs._call_s3("get_object", Bucket=bucket, Key=key, **given)
        try:
            admit(response["ContentLength"])
            return response.get("ETag", ""), await response["Body"].read()
        finally:
            response["Body"].close()

    try:
        return sync(fs.loop, _error_wrapper, get, retries=fs.retries)  # It retries a download that breaks off.
    except OSError as error:
        answer = getattr(error.__cause__, "response", None) or {}
        if answer.get("ResponseMetadata", {}).get("HTTPStatusCode") == 304:
            return None
        raise
