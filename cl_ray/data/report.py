"""What checking a dataset found."""

import dataclasses
import re
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from cl_ray.config import Task
from cl_ray.core.errors import DataError
from cl_ray.data.dataset import Problem

_LISTED = 5
_PARTICULARS = re.compile(r"""\S*/\S*|'[^']*'|"[^"]*"|[-\d.,\s]|(?<=value)s|(?<=mark)s""")
"""What differs between the messages of one cause: paths, quotations, numbers and plurals."""


@dataclass(frozen=True)
class Report:
    task: Task | None
    format: str
    classes: tuple[str, ...]
    """Masks without class names are counted by value."""
    images: dict[str, int]
    """By split."""
    counts: dict[str, dict[str, int]]
    """Boxes or pixels, by split and class."""
    unlabelled: int
    """Pixels of no class."""
    sizes: Counter[tuple[int, int]]
    problems: list[Problem]
    fingerprint: str
    """Changes with the files' contents, the splits, their order and the classes; not with location or time."""
    frame_ids: dict[str, int]
    """For each image, a number that follows from its file's contents."""
    copies: frozenset[str]
    """The validation and test images that are a training image, even if resized or compressed again."""
    files_read: int = 0
    files_left_out: dict[str, list[str]] = field(default_factory=dict)
    """The images, label files and videos under the source that were not read, by reason."""

    @property
    def left_out(self) -> dict[str, int]:
        """How many files, or labels within files, are not used, by reason. A reason is a plural phrase."""
        counts = Counter({reason: len(locations) for reason, locations in self.files_left_out.items()})
        for problem in self.problems:
            counts[problem.kind] += problem.left_out
        return dict(+counts)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.error]

    @property
    def warnings(self) -> Counter[str]:
        """How many files have each kind of problem that does not stop training."""
        return Counter(problem.kind for problem in self.problems if not problem.error)

    @property
    def frame_size(self) -> tuple[int, int]:
        """The median width and height."""
        widths, heights = zip(*self.sizes.elements() if self.sizes else [(0, 0)], strict=True)
        return statistics.median_low(widths), statistics.median_low(heights)

    @property
    def totals(self) -> dict[str, int]:
        return {name: sum(counts[name] for counts in self.counts.values()) for name in self.classes}

    def raise_errors(self) -> None:
        raise_errors(self.problems)

    def to_json(self) -> dict[str, Any]:
        unit = "boxes" if self.task == "detection" else "pixels"

        def amounts(images: int, counts: dict[str, int]) -> dict[str, Any]:
            return {"images": images} | ({unit: sum(counts.values()), "per_class": counts} if self.task else {})

        return {
            "task": self.task,
            "format": self.format,
            "classes": list(self.classes),
            **amounts(sum(self.images.values()), self.totals),
            **({"unlabelled_pixels": self.unlabelled} if self.task == "segmentation" else {}),
            "splits": {split: amounts(images, self.counts[split]) for split, images in self.images.items()},
            "frame_size": list(self.frame_size),
            "sizes": {f"{width}x{height}": count for (width, height), count in self.sizes.most_common()},
            "fingerprint": self.fingerprint,
            "left_out": self.left_out,
            "files": {"read": self.files_read, "left_out": self.files_left_out},
            "errors": len(self.errors),
            "warnings": dict(self.warnings),
            "problems": [dataclasses.asdict(problem) for problem in self.problems],
        }


def error_messages(problems: Iterable[Problem]) -> list[str]:
    """One for each cause, with a count."""
    causes: dict[str, list[Problem]] = {}
    for problem in problems:
        if problem.error:
            wording = _PARTICULARS.sub("", problem.message.replace(problem.file, ""))
            causes.setdefault(wording if problem.kind == "error" else problem.kind, []).append(problem)
    messages = []
    for first, *others in causes.values():
        more = len({problem.file for problem in others} - {first.file})
        count = (
            f"in {more:,} more file{'s' * (more > 1)}"
            if more
            else f"{len(others):,} more time{'s' * (len(others) > 1)}"
        )
        messages.append(first.message + f" The same happens {count}." * bool(others))
    return messages


def raise_errors(problems: Iterable[Problem]) -> None:
    messages = error_messages(problems)
    if len(messages) > _LISTED:
        messages[_LISTED:] = [f"... and {len(messages) - _LISTED} more. cl-ray check lists them all."]
    if messages:
        raise DataError("\n".join(messages))
