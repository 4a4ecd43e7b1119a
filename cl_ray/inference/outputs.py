"""The folder that a prediction run fills, and where each thing goes in it."""

import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cl_ray import files
from cl_ray.data.frames import Frame
from cl_ray.errors import ClRayError

FOLDERS = ("masks", "pictures", "videos")
TABLE, COCO, PARTS = "predictions.parquet", "coco.json", ".parts"


@dataclass(frozen=True)
class Outputs:
    root: str

    def at(self, name: str) -> str:
        return f"{self.root}/{name}"

    def mask(self, name: str, frame: Frame) -> str:
        return self.at(f"masks/{name}.png" if frame.time is None else f"masks/{name}/{frame.number:06d}.png")

    def picture(self, name: str) -> str:
        return self.at(f"pictures/{name}.jpg")

    def video(self, name: str) -> str:
        return self.at(f"videos/{name}.mp4")

    def holds(self, location: str) -> bool:
        """Whether an earlier run wrote this, into a folder inside its own source."""
        return location.startswith(tuple(self.at(f"{folder}/") for folder in FOLDERS))

    def existing(self) -> set[str]:
        folders = [self.at(folder) for folder in FOLDERS if files.exists(self.at(folder))]
        return {f"{folder}/{path}" for folder in folders for path in files.walk(folder)}

    def require_free(self) -> None:
        """Only what a run can make again is ever replaced: not a dataset's masks, nor the record of a stream."""
        require_own(self.root, "predict", PARTS, (*FOLDERS, TABLE, COCO))
        if files.exists(self.at(f"{PARTS}/stream")):
            raise ClRayError(f"{self.root} holds the record of a stream, which would be lost. Choose another --out.")


def require_own(out: str, command: str, marker: str, outputs: Iterable[str]) -> None:
    """A command replaces its `outputs` only in a folder where it has left its `marker`."""
    if files.is_file(out):
        raise ClRayError(f"{out} is a file. --out takes a folder.")
    for name in () if files.exists(f"{out}/{marker}") else outputs:
        if files.exists(f"{out}/{name}"):
            raise ClRayError(f"{out}/{name} is not from `cl-ray {command}`. Choose another --out.")


def save(location: str, content: bytes) -> None:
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
    folder = tempfile.gettempdir() if remote else posixpath.dirname(location)
    os.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.{uuid.uuid4().hex}.partial"
    try:
        yield draft
        if os.path.exists(draft):
            fs, path = files.filesystem(location)
            (fs.put_file if remote else os.replace)(draft, path)
    finally:
        discard(draft)
