"""Members of zip files, read by byte range. No file stays open, so threads and forked loaders share nothing."""

import functools
import io
import itertools
import os
import re
import struct
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from cl_ray.io import cache, remote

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
    info = remote.info(fs, path)
    entry, end = _entry(fs, path, info, member)
    admit(entry.file_size)
    if tag := cache.content_tag(info):
        record = remote.read(fs, path, lambda size: None, (entry.header_offset, end), tag)
    else:
        record = fs.cat_file(path, start=entry.header_offset, end=end)
    return _unpacking(io.BytesIO(record), entry).read(entry.file_size + 1)


@contextmanager
def stream(fs: "AbstractFileSystem", path: str, member: str) -> Iterator[Any]:
    entry, _ = _entry(fs, path, fs.info(path), member)
    with fs.open(path) as file:
        file.seek(entry.header_offset)
        yield _unpacking(file, entry)


def _unpacking(record: IO[bytes], entry: zipfile.ZipInfo) -> zipfile.ZipExtFile:
    if entry.flag_bits & 1:
        raise OSError("the zip file has a password, so unpack it first")
    record.seek(sum(_LOCAL_HEADER.unpack(record.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
    return zipfile.ZipExtFile(record, "r", entry)


def _entry(fs: "AbstractFileSystem", path: str, info: dict[str, Any], member: str) -> tuple[zipfile.ZipInfo, int]:
    if not (found := _index(fs, path, info).get(member)):
        raise FileNotFoundError(member)
    return found


def _index(fs: "AbstractFileSystem", path: str, info: dict[str, Any]) -> Index:
    version = cache.content_tag(info) or (info["size"], info.get("mtime"), info.get("created"))
    with _indexing:  # Or each thread of a pool would read the directory for itself.
        if not (index := _remembered(fs.protocol, path, version)):
            index.update(_read_index(fs, path))
        return index


@functools.lru_cache(maxsize=64)
def _remembered(protocol: object, path: str, version: object) -> Index:
    """Not by the filesystem itself: fsspec gives each thread a local one of its own."""
    return {}


def _read_index(fs: "AbstractFileSystem", path: str) -> Index:
    """Each member, and where its record ends."""
    with fs.open(path) as file, zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        ends = dict(itertools.pairwise([*sorted(entry.header_offset for entry in entries), archive.start_dir]))
    named = {entry.filename.replace("\\", "/"): entry for entry in entries}  # Windows PowerShell writes backslashes.
    return {name: (entry, ends[entry.header_offset]) for name, entry in named.items() if not name.endswith("/")}


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(before=_indexing.acquire, after_in_parent=_indexing.release, after_in_child=_indexing.release)
