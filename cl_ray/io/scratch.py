"""Temporary files and folders whose names say who made them, so that the next command deletes what a kill left."""

import functools
import hashlib
import os
import platform
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """In place of `tempfile.TemporaryDirectory`."""
    folder = draft_in(tempfile.gettempdir(), "cl_ray_")
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def draft_in(folder: str | os.PathLike[str], prefix: str = "") -> Path:
    """An unused path in `folder`, which is the caller's for as long as its process lives."""
    _delete_abandoned(Path(folder))
    return Path(folder, f"{prefix}{_machine()}_{os.getpid()}_{uuid.uuid4().hex[:12]}.partial")


@functools.lru_cache(maxsize=256)
def _delete_abandoned(folder: Path) -> None:
    for path in folder.glob(f"*{_machine()}_*.partial"):
        owner = re.search(r"_(\d{1,9})_[0-9a-f]{12}\.partial$", path.name)
        if owner and not psutil.pid_exists(int(owner[1])):
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@functools.cache
def _machine() -> str:
    """Names the processes whose ids this one can look up. Containers may share a host's name, but not its ids."""
    namespace = os.path.basename(os.path.realpath("/proc/self/ns/pid"))
    return hashlib.sha256(f"{platform.node()} {namespace}".encode()).hexdigest()[:8]
