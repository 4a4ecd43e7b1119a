"""Locations: absolute paths or fsspec URIs, always as plain strings. `a.zip!/b.jpg` is a member of a zip file."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, TYPE_CHECKING

from cl_ray.core.errors import ClRayError, DataError
from cl_ray.io import archives, remote

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_listings: ContextVar[dict[str, list[str]]] = ContextVar("listings")


class TooLarge(DataError):
    """A file or an image is beyond a stated limit."""


def is_remote(location: str) -> bool:
    return "://" in location


def locate(location: str | os.PathLike[str], base: str = "") -> str:
    """Make `location` absolute: relative to `base`, or else to the current folder."""
    text = os.path.expanduser(os.fspath(location).removeprefix("file://"))
    if is_remote(text):
        return text.rstrip("/")
    if is_remote(base) and not os.path.isabs(text):
        scheme, path = base.split("://", 1)
        return f"{scheme}://{posixpath.normpath(posixpath.join(path, text))}"
    return os.path.abspath(os.path.join(base, text))


def filesystem(location: str) -> tuple["AbstractFileSystem", str]:
    """The filesystem that holds `location`, and its path there. Listings are never cached: others write too."""
    import fsspec

    if is_remote(location):
        return fsspec.url_to_fs(location, use_listings_cache=False)
    return fsspec.filesystem("file"), location.replace(os.sep, "/")


def exists(location: str) -> bool:
    with explained(location):
        fs, path = filesystem(location)
        return fs.exists(path)


def is_file(location: str) -> bool:
    with explained(location):
        fs, path = filesystem(location)
        return fs.isfile(path)


def read_bytes(location: str, limit: int | None = None) -> bytes:
    """A file over `limit` bytes is refused unread. Remote files go through the node's cache."""

    def admit(size: int) -> None:
        if limit is not None and size > limit:
            raise TooLarge(f"{location} has {size:,} bytes; the limit is {limit:,}.")

    with explained(location):
        container, member = archives.split(location)
        if member:
            return archives.read(*filesystem(container), member, admit)
        if is_remote(location):
            return remote.read(*filesystem(location), admit)
        with open(location, "rb") as file:
            admit(os.fstat(file.fileno()).st_size)
            return file.read()


@contextmanager
def stream(location: str) -> Iterator[IO[bytes]]:
    """For a file that is too large to hold in memory."""
    with explained(location):
        container, member = archives.split(location)
        fs, path = filesystem(container)
        with archives.stream(fs, path, member) if member else fs.open(path) as content:
            yield content


@contextmanager
def listing_once() -> Iterator[None]:
    """Within this, `walk` remembers what it found: a large folder or bucket takes minutes to list."""
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def walk(location: str) -> list[str]:
    """Every file under a folder, or in `a.zip!`, as a relative path."""
    listings = _listings.get({})
    if location not in listings:
        listings[location] = _walk(location)
    return listings[location]


def _walk(location: str) -> list[str]:
    with explained(location):
        container, inside = archives.split(location + "/")
        if container != location + "/":
            names = archives.names(*filesystem(container))
            return [name.removeprefix(inside) for name in names if name.startswith(inside)]
        if not is_remote(location):
            return list(_walk_folder(location, "", ()))
        fs, path = filesystem(location)
        prefix = path.rstrip("/") + "/"
        return [name.removeprefix(prefix) for name in fs.find(path) if not name.endswith("/")]


def _walk_folder(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    """Follows links, which is how people assemble datasets, but not round a loop."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield prefix + entry.name
            elif not entry.name.startswith(".") and entry.name != "lost+found":
                yield from _walk_folder(entry.path, f"{prefix}{entry.name}/", (*above, real))


@contextmanager
def explained(location: str, verb: str = "read", kind: type[ClRayError] = DataError) -> Iterator[None]:
    """Whatever goes wrong becomes an error that names `location`."""
    try:
        yield
    except ClRayError:
        raise
    except Exception as error:  # Each fsspec backend has errors of its own, and botocore's are no OSErrors.
        absent = isinstance(error, FileNotFoundError) and verb == "read"
        cause = "it does not exist" if absent else getattr(error, "strerror", None) or str(error).rstrip(".")
        # A remote error's traceback could show the credentials.
        raise kind(f"{location} cannot be {verb}: {cause}.") from (None if is_remote(location) else error)
