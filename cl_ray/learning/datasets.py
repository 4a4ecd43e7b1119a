"""Opening, checking and splitting the data of a domain or class, before any job starts."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from cl_ray.config import DataSpec, Task
from cl_ray.core.errors import DataError, redact
from cl_ray.data import Dataset, NoLabels, Report, Sample, check_dataset, hold_out, open_dataset
from cl_ray.data.examples import Split
from cl_ray.models.base import FEW_FRAMES

HELD_OUT_SHARE = 0.15


@dataclass(frozen=True)
class Checked:
    dataset: Dataset
    report: Report

    @property
    def samples(self) -> list[Sample]:
        """Those to learn from. Frames without labels teach only the router, so any split of them will do."""
        samples = (
            self.dataset.train if self.dataset.task else self.dataset.train or self.dataset.val + self.dataset.test
        )
        if len(samples) < 2:
            raise DataError(
                f"{redact(self.dataset.location)} has {len(samples)} training image{'s' * (not samples)}. "
                "Learning takes at least two, and dozens for a useful result."
            )
        return samples

    def split(self, spare_few: bool = False, learned: Container[int] = ()) -> tuple[list[Sample], list[Sample]]:
        """Training and validation samples. Without any validation frame that can be scored, some are held out.

        With `spare_few`, none are held out of a few frames: they would score nothing reliably, and be missed.
        The frames that an extended version has `learned` are in neither.
        """
        train, validation = (
            [sample for sample in samples if not (learned and self.report.frame_ids[sample.image] in learned)]
            for samples in (self.samples, self.without_copies(self.dataset.val))
        )
        if validation or not self.dataset.task or (spare_few and len(train) <= FEW_FRAMES):
            return train, validation
        return hold_out(train, HELD_OUT_SHARE)

    @property
    def left_out(self) -> dict[str, int]:
        """How many files are not used, by the reason."""
        copies = len(self.dataset.val) - len(self.without_copies(self.dataset.val))
        return dict(self.report.left_out) | (
            {"validation frames that repeat a training frame": copies} if copies else {}
        )

    def without_copies(self, samples: Iterable[Sample]) -> list[Sample]:
        """Of validation or test samples, those that do not repeat a training frame."""
        return [sample for sample in samples if sample.image not in self.report.copies]

    def ids(self, split: Split) -> set[int]:
        return {self.report.frame_ids[example.sample.image] for example in split.examples if example.sample}

    def unseen(self, split: Split, trained_on: Container[int]) -> Split:
        """The examples of `split`, which is of this data, whose frames are not among `trained_on`."""
        return split.where(lambda example: self.report.frame_ids[str(example.image)] not in trained_on)


def checked(spec: DataSpec, task: Task | None, *, labels_optional: bool = False) -> Checked:
    try:
        dataset = open_dataset(spec, task)
    except NoLabels:
        if not labels_optional:
            raise
        dataset = open_dataset(spec, labelled=False)
    report = check_dataset(dataset)
    report.raise_errors()
    return Checked(dataset, report)
