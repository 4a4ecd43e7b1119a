"""Writing and deleting files. But for `save`, readers see a write whole or not at all."""

import errno
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cl_ray.core.errors import ClRayError, ConfigError, StoreError
from cl_ray.io import files
from cl_ray.io.scratch import draft_in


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
    partial = draft_in(target.parent)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        (os.link if exclusive else os.replace)(partial, target)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "nt":  # Windows cannot open a folder.
        return
    # A manifest must not outlive, in a power cut, the names of the files that it points to.
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def require_folder(out: str) -> None:
    if files.is_file(out):
        raise ConfigError(f"{out} is a file. --out takes a folder.")


def require_own(out: str, command: str, marker: str, outputs: Iterable[str]) -> None:
    """A command replaces its `outputs` only in a folder where it has left its `marker`."""
    require_folder(out)
    for name in () if files.exists(f"{out}/{marker}") else outputs:
        if files.exists(f"{out}/{name}"):
            raise ClRayError(f"{out}/{name} is not from `cl-ray {command}`. Choose another --out.")


def save(location: str, content: bytes) -> None:
    """A plain write, for outputs that a rerun can make again."""
    with files.explained(location, "written", ClRayError):
        fs, path = files.filesystem(location)
        if not files.is_remote(location):
            os.makedirs(posixpath.dirname(path), exist_ok=True)
        fs.pipe_file(path, content)


def discard(location: str) -> None:
    fs, path = files.filesystem(location)
    with suppress(FileNotFoundError):
        fs.rm_file(path)


@contextmanager
def replacing(location: str) -> Iterator[str]:
    """A local path to write at leisure. If the block ends well, what is there becomes `location`, whole."""
    remote = files.is_remote(location)
    folder = tempfile.gettempdir() if remote else os.path.dirname(location)
    with files.explained(location, "written", ClRayError):
        os.makedirs(folder, exist_ok=True)
    draft = str(draft_in(folder, "."))
    try:
        with _naming_full_disk(f"The draft of {location} in {folder}" if remote else location):
            yield draft
        if os.path.exists(draft):
            with files.explained(location, "written", ClRayError):
                fs, path = files.filesystem(location)
                (fs.put_file if remote else os.replace)(draft, path)
    finally:
        discard(draft)


@contextmanager
def _naming_full_disk(what: str) -> Iterator[None]:
    """A write to an open file fails without a path. Other errors may have nothing to do with this file."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ClRayError(f"{what} cannot be written: {os.strerror(error.errno)}.") from error
