"""The one dataset type that every format yields."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cl_ray.config import Task
from cl_ray.core.errors import DataError, redact
from cl_ray.data.boxes import Boxes, Drawn, settle
from cl_ray.data.classes import background_of
from cl_ray.data.filenames import SPLITS
from cl_ray.data.images import MAX_FILE_BYTES, Header, read_header, upright
from cl_ray.data.text import MAX_TEXT_BYTES
from cl_ray.io import files


@dataclass(frozen=True, slots=True)
class Sample:
    image: str
    """A location that `read_image` reads."""
    label: str | bytes = b""
    """The location of its label file, or the labels themselves where one file held every image's."""

    def read_label(self) -> bytes:
        if isinstance(self.label, bytes):
            return self.label
        return files.read_bytes(self.label, MAX_TEXT_BYTES if self.label.lower().endswith(".txt") else MAX_FILE_BYTES)

    @property
    def label_name(self) -> str:
        return redact(self.label if isinstance(self.label, str) else self.image)


@dataclass(frozen=True, slots=True)
class Problem:
    file: str
    message: str
    """A whole sentence, which names the file too."""
    error: bool = True
    """An error stops training. Anything else is only counted."""
    kind: str = "error"
    """What it is counted under."""
    left_out: int = 0
    """How many labels within the file are not used because of it."""

    @classmethod
    def counted(cls, file: str, kind: str, detail: str, left_out: int = 0) -> "Problem":
        return cls(redact(file), redact(f"{file} {detail}."), False, kind, left_out)


class MaskDecoder(Protocol):
    def __call__(self, content: bytes, name: str, size: tuple[int, int]) -> np.ndarray: ...


class BoxDecoder(Protocol):
    def __call__(self, content: bytes, name: str, size: tuple[int, int]) -> Drawn: ...


@dataclass(frozen=True)
class Dataset:
    task: Task | None
    """None when it is read without labels."""
    format: str
    location: str
    classes: tuple[str, ...]
    train: list[Sample] = field(repr=False)
    val: list[Sample] = field(repr=False)
    test: list[Sample] = field(repr=False)
    problems: list[Problem] = field(repr=False)
    """What listing it showed. `check_dataset` adds what reading it shows."""
    targets: tuple[int, ...] = field(repr=False)
    masks: MaskDecoder | None = field(repr=False)
    boxes: BoxDecoder | None = field(repr=False)
    files_read: int = 0
    left_out: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """The images, label files and videos under the source that are not read, by reason."""

    @property
    def unpainted(self) -> str | None:
        """The class of the pixels that show none of the others, if there is one."""
        return background_of(self.classes) if self.task == "segmentation" else None

    @property
    def splits(self) -> dict[str, list[Sample]]:
        return {split: getattr(self, split) for split in SPLITS}

    def read_mask(self, sample: Sample) -> np.ndarray:
        """Indices into `classes`, and IGNORE where unlabelled: uint8, height x width."""
        return self.decode_mask(sample, sample.read_label(), read_header(sample.image))

    def read_boxes(self, sample: Sample) -> Boxes:
        return self.decode_boxes(sample, sample.read_label(), read_header(sample.image))[0]

    def decode_mask(self, sample: Sample, content: bytes, header: Header) -> np.ndarray:
        if self.masks is None:
            raise DataError(f"{self.location} was not opened for segmentation, so it has no masks.")
        mask = self.masks(content, sample.label_name, header.size)
        size = mask.shape[::-1]
        if header.is_sideways(size):
            return upright(mask, header.orientation)
        if size != header.size:
            subject = sample.label_name if isinstance(sample.label, str) else f"The drawing on {sample.label_name}"
            raise DataError(
                f"{subject} is {size[0]}x{size[1]}, but its image is {header.size[0]}x{header.size[1]}. "
                "Export both at one size."
            )
        return mask

    def decode_boxes(self, sample: Sample, content: bytes, header: Header) -> tuple[Boxes, Counter[str]]:
        """Also counts the boxes that had to be repaired."""
        if self.boxes is None:
            raise DataError(f"{self.location} was not opened for detection, so it has no boxes.")
        return settle(self.boxes(content, sample.label_name, header.size), header, self.targets, sample.label_name)
