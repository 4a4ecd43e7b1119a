"""Locations: absolute paths or fsspec URIs, always as plain strings."""

import os
from typing import TYPE_CHECKING

from cl_ray.errors import DataError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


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
    fs, path = filesystem(location)
    return fs.exists(path)


def read_bytes(location: str) -> bytes:
    fs, path = filesystem(location)
    try:
        return fs.cat_file(path)
    except OSError as error:
        raise DataError(f"{location} cannot be read: {error.strerror or error}.") from error
