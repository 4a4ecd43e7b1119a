"""Writes that readers see whole or not at all."""

import os
import shutil
import uuid
from pathlib import Path

from cl_ray import files
from cl_ray.errors import StoreError

PARTIAL = ".partial"


def write(location: str, content: bytes, *, exclusive: bool = False) -> None:
    """With `exclusive`, raise FileExistsError if another writer got there first."""
    try:
        (_write_remote if files.is_remote(location) else _write_local)(location, content, exclusive)
    except OSError as error:
        if exclusive and isinstance(error, FileExistsError) and files.exists(location):
            raise
        raise StoreError(f"{location} cannot be written: {error.strerror or error}. Nothing was published.") from error


def delete(folder: str) -> None:
    fs, root = files.filesystem(folder)
    if not files.is_remote(folder):
        shutil.rmtree(root, ignore_errors=True)
        return
    for path in fs.find(root):
        fs.rm_file(path)


def _write_local(location: str, content: bytes, exclusive: bool) -> None:
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(uuid.uuid4().hex + PARTIAL)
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


def _write_remote(location: str, content: bytes, exclusive: bool) -> None:
    fs, path = files.filesystem(location)
    try:
        fs.pipe_file(path, content, mode="create" if exclusive else "overwrite")
    except FileExistsError:
        # A client that repeats a PUT whose answer was lost meets its own object.
        if fs.cat_file(path) != content:
            raise
