"""Writes that readers see whole or not at all."""

import os
import shutil
import uuid
from pathlib import Path

from cl_ray import files
from cl_ray.errors import StoreError


def write(location: str, content: bytes) -> None:
    _write(location, content, exclusive=False)


def claim(location: str, content: bytes) -> bool:
    """Create a file, unless another writer got there first."""
    try:
        _write(location, content, exclusive=True)
    except StoreError:
        # The file says who won, as the error cannot: S3 servers word a lost race in several ways, and a request
        # that is repeated because its answer was lost meets its own file.
        if not files.exists(location):
            raise
        return files.read_bytes(location) == content
    return True


def delete(folder: str) -> None:
    if not files.is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return
    with files.explained(folder, "deleted", StoreError):
        fs, root = files.filesystem(folder)
        for path in fs.find(root):
            fs.rm_file(path)


def _write(location: str, content: bytes, exclusive: bool) -> None:
    with files.explained(location, "written", StoreError):
        if files.is_remote(location):
            fs, path = files.filesystem(location)
            fs.pipe_file(path, content, mode="create" if exclusive else "overwrite")
        else:
            _write_local(location, content, exclusive)


def _write_local(location: str, content: bytes, exclusive: bool) -> None:
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        (os.link if exclusive else os.replace)(partial, target)
    finally:
        partial.unlink(missing_ok=True)
    # A manifest must not outlive, in a power cut, the names of the files that it points to.
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
