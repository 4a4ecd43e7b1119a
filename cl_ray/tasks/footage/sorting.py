"""From a scan to groups and frames.parquet, in two passes over a file. Only bounded samples are held in memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cl_ray.core.errors import redact
from cl_ray.io.writing import replacing
from cl_ray.tasks.footage.grouping import NO_GROUP, Groups, KnownDomains, find_groups
from cl_ray.tasks.footage.scanning import ROWS, SCHEMA

CLUSTERED = 4096
"""At most this many unknown frames decide the groups, with as many known ones."""
CANDIDATES = 512
PAUSE_FRAMES, PAUSE_SECONDS = 3, 1.0
"""A time range goes on through a pause that is within either."""
TABLE = pa.schema(
    {
        "source": pa.string(),
        "frame": pa.int64(),
        "time": pa.float64(),
        "domain": pa.string(),
        "unknown": pa.bool_(),
        "distance": pa.float64(),
        "group": pa.int64(),
    }
)
_Item = TypeVar("_Item")


class EvenSample(Generic[_Item]):
    """Every `step`-th item. The step doubles whenever too many are held, so the length need not be known."""

    def __init__(self, most: int) -> None:
        self.items: list[_Item] = []
        self.most, self.step, self.seen = most, 1, 0

    def add(self, item: _Item) -> None:
        if self.seen % self.step == 0:
            self.items.append(item)
        self.seen += 1
        if len(self.items) > self.most:
            self.items, self.step = self.items[::2], 2 * self.step


class Member(NamedTuple):
    file: int
    frame: int
    features: np.ndarray


@dataclass
class TimeRange:
    source: str
    start: float
    end: float
    """Of the first and the last frame, in seconds."""


@dataclass
class Members:
    """What is kept of one group's frames."""

    sample: EvenSample[Member]
    domains: Counter[str] = field(default_factory=Counter)
    ranges: list[TimeRange] = field(default_factory=list)
    _last: tuple[int, int] = (-1, 0)

    def add(self, member: Member, domain: str, source: str, time: float | None, position: int) -> None:
        """`position` counts all frames that were looked at."""
        self.sample.add(member)
        self.domains[domain] += 1
        if time is None:
            return
        file, last = self._last
        if file == member.file and (position - last <= PAUSE_FRAMES or time - self.ranges[-1].end <= PAUSE_SECONDS):
            self.ranges[-1].end = time
        else:
            self.ranges.append(TimeRange(source, time, time))
        self._last = member.file, position


class Scan:
    """The rows of a scan, kept in the local file `path`."""

    def __init__(self, path: str, batches: Iterable[pa.RecordBatch]) -> None:
        self.path = path
        self.errors: list[str] = []
        self._samples = {unknown: EvenSample[np.ndarray](CLUSTERED) for unknown in (False, True)}
        with pq.ParquetWriter(path, SCHEMA) as writer:
            for batch in batches:
                self.errors += batch["error"].drop_null().to_pylist()
                writer.write_batch(frames := batch.filter(batch["error"].is_null()))
                for features, unknown in zip(_features(frames), frames["unknown"].to_pylist(), strict=True):
                    self._samples[unknown].add(features.copy())  # A view would keep its whole batch.

    def __len__(self) -> int:
        return sum(sample.seen for sample in self._samples.values())

    def find_groups(self, known: KnownDomains | None) -> Groups:
        rows = [(each, unknown, sample.step) for unknown, sample in self._samples.items() for each in sample.items]
        features, unknown, weights = map(np.array, zip(*rows, strict=True))
        return find_groups(features, unknown, weights, known)

    def sort(self, groups: Groups, sources: Sequence[str], location: str, most: int) -> tuple[list[Members], int]:
        """Write the table. Gives each group's members, at least `most` of them if it has so many, and the strays."""
        members = [Members(EvenSample(max(CANDIDATES, 2 * most))) for _ in range(len(groups))]
        strays = position = 0
        with replacing(location) as draft, pq.ParquetWriter(draft, TABLE) as writer:
            for batch in self._batches():
                features, rows = _features(batch), batch.drop_columns("features").to_pylist()
                labels = groups.assign(features, batch["unknown"].to_numpy(zero_copy_only=False)).tolist()
                for row, label, own in zip(rows, labels, features, strict=True):
                    row["source"] = redact(sources[row["file"]]).encode(errors="replace").decode()
                    position += 1
                    if label == NO_GROUP:
                        strays += row["unknown"]
                        continue
                    row |= {"group": label + 1, "unknown": True}
                    member = Member(row["file"], row["frame"], own.copy())
                    members[label].add(member, row["domain"], row["source"], row["time"], position)
                writer.write_batch(pa.RecordBatch.from_pylist(rows, TABLE))
        return members, strays

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            yield from file.iter_batches(4 * ROWS, use_threads=False)


def _features(batch: pa.RecordBatch) -> np.ndarray:
    values = batch["features"].flatten().to_numpy()
    return values.reshape(len(batch), -1) if len(batch) else values
