"""Members of zip files, read by byte range. No file stays open, so threads and forked loaders share nothing."""

import functools
import io
import itertools
import os
import re
import struct
import threading
import zipfile
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Any

from cl_ray import cache

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_SEPARATOR = re.compile(r"(?<=\.zip)!/", re.IGNORECASE)
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field that follow it.
_indexing = threading.Lock()

Index = dict[str, tuple[zipfile.ZipInfo, int]]


def split(location: str) -> tuple[str, str]:
    """`a.zip!/b.jpg` gives the archive and the member; any other location has no member."""
    container, *member = _SEPARATOR.split(location, maxsplit=1)
    return container, "".join(member)


def names(fs: "AbstractFileSystem", path: str) -> list[str]:
    return list(_index(fs, path, fs.info(path)))


def read(fs: "AbstractFileSystem", path: str, member: str, admit: Callable[[int], None]) -> bytes:
    """`admit` may refuse the member by its size, before it is unpacked."""
    info = fs.info(path)
    index = _index(fs, path, info)
    if member not in index:
        raise FileNotFoundError(member)
    entry, end = index[member]
    admit(entry.file_size)
    if entry.flag_bits & 1:
        raise OSError("the zip file has a password, so unpack it first")
    record = io.BytesIO(cache.fetch(fs, path, info, (entry.header_offset, end)))
    record.seek(sum(_LOCAL_HEADER.unpack(record.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
    return zipfile.ZipExtFile(record, "r", entry).read(entry.file_size + 1)


def opened(archive: IO[bytes], member: str) -> IO[bytes]:
    return zipfile.ZipFile(archive).open(member)


def _index(fs: "AbstractFileSystem", path: str, info: dict[str, Any]) -> Index:
    version = cache.content_tag(info) or (info["size"], info.get("mtime"), info.get("created"))
    with _indexing:  # Or each thread of a pool would read the directory for itself.
        return _read_index(fs, path, version)


@functools.lru_cache(maxsize=16)
def _read_index(fs: "AbstractFileSystem", path: str, version: object) -> Index:
    """Each member, and where its record ends."""
    with fs.open(path) as file, zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        ends = dict(itertools.pairwise([*sorted(entry.header_offset for entry in entries), archive.start_dir]))
    return {entry.filename: (entry, ends[entry.header_offset]) for entry in entries if not entry.is_dir()}


os.register_at_fork(before=_indexing.acquire, after_in_parent=_indexing.release, after_in_child=_indexing.release)
