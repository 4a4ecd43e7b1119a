"""Locations: absolute paths or fsspec URIs, always as plain strings. `a.zip!/b.jpg` is a member of a zip file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from cl_ray import archives, cache
from cl_ray.errors import ClRayError, DataError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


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
        return f"{scheme}://{os.path.normpath(os.path.join(path, text))}"
    return os.path.abspath(os.path.join(base, text))


def filesystem(location: str) -> tuple["AbstractFileSystem", str]:
    """The filesystem that holds `location`, and its path there. Listings are never cached: others write too."""
    import fsspec

    if is_remote(location):
        return fsspec.url_to_fs(location, use_listings_cache=False)
    return fsspec.filesystem("file"), location


def exists(location: str) -> bool:
    with _explained(location):
        fs, path = filesystem(location)
        return fs.exists(path)


def is_file(location: str) -> bool:
    with _explained(location):
        fs, path = filesystem(location)
        return fs.isfile(path)


def redact(text: str) -> str:
    """`text` without the passwords and signed queries of the URIs in it."""
    text = re.sub(r"(?<=://)[^/\s]*@|(?<=://)[^/\s:]*:(?!\d+/)[^\s@]*@", "***@", text)
    return re.sub(r"(://[^\s?]*\?)[^\s]*[^\s.,:;'\")]", r"\1***", text)


def read_bytes(location: str, limit: int | None = None) -> bytes:
    """A file over `limit` bytes is refused unread. Remote files go through the node's cache."""

    def admit(size: int) -> None:
        if limit is not None and size > limit:
            raise TooLarge(f"{redact(location)} has {size:,} bytes; the limit is {limit:,}.")

    with _explained(location):
        container, member = archives.split(location)
        if member:
            return archives.read(*filesystem(container), member, admit)
        if is_remote(location):
            fs, path = filesystem(location)
            info = fs.info(path)
            admit(info["size"] or 0)
            return cache.fetch(fs, path, info)
        with open(location, "rb") as file:
            admit(os.fstat(file.fileno()).st_size)
            return file.read()


@contextmanager
def stream(location: str) -> Iterator[IO[bytes]]:
    """For a file that is too large to hold in memory."""
    with _explained(location):
        container, member = archives.split(location)
        fs, path = filesystem(container)
        with fs.open(path) as file, archives.opened(file, member) if member else file as content:
            yield content


def walk(location: str) -> list[str]:
    """Every file under a folder, or in `a.zip!`, as a relative path."""
    with _explained(location):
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
def _explained(location: str) -> Iterator[None]:
    try:
        yield
    except ClRayError:
        raise
    except Exception as error:  # Each fsspec backend has errors of its own.
        cause = "it does not exist" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None)
        message = f"{location} cannot be read: {str(cause or error).rstrip('.')}."
        raise DataError(redact(message)) from (None if is_remote(location) else error)
