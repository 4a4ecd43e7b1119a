"""`discover`: scan footage, group what is unknown, and prepare each group for labelling."""

import os
import posixpath
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from cl_ray.core.errors import ClRayError, DataError, redact
from cl_ray.data.frames import is_stream, is_video
from cl_ray.data.video import evenly, jpeg, list_footage
from cl_ray.inference.model import Model
from cl_ray.io import files
from cl_ray.io.scratch import scratch_folder
from cl_ray.store import Store, StoreLocation
from cl_ray.tasks.footage.choosing import most_doubted, shortlists
from cl_ray.tasks.footage.folders import Chosen, require_empty, write_for_tools
from cl_ray.tasks.footage.grouping import FEWEST_FRAMES
from cl_ray.tasks.footage.prelabels import instructions, require_tool
from cl_ray.tasks.footage.scanning import Scanner, Stride, require_router
from cl_ray.tasks.footage.sorting import Member, Members, Scan, TimeRange
from cl_ray.tasks.predict.inputs import plan_inputs
from cl_ray.tasks.reports.samples import thumbnail
from cl_ray.tasks.reports.times import clock
from cl_ray.tasks.reports.writing import write_html

TO_LABEL = {"segmentation": 5, "detection": 50}
SHOWN = 12
VIDEO_FRAMES, FRAMES_PER_VIDEO = 3600, 300
"""By default the videos share the first number of frames, and each gets at least the second."""
CHUNK = 64
Chunk = list[tuple[int, str]]
"""One video or some images, each with its place among the sources."""


@dataclass
class Condition:
    name: str
    frames: int
    nearest: str
    """The domain that is nearest to most of its frames."""
    ranges: list[TimeRange]
    """When it is seen in videos."""
    folder: str
    to_label: list[str]


@dataclass
class Discovery:
    table: str
    page: str
    frames: int
    strays: int
    """Unknown frames that are in no group."""
    groups: list[Condition]
    errors: list[str]
    left_out: dict[str, int]
    """Files of the source that were not read, by the reason."""
    next_steps: list[str] = field(default_factory=list)
    """For the first group: how to label it, and the command that learns it."""

    @property
    def known(self) -> int:
        return self.frames - self.strays - sum(group.frames for group in self.groups)


class DiscoveryRun:
    """Making one checks everything and writes nothing."""

    def __init__(
        self,
        store: StoreLocation,
        source: str | os.PathLike[str],
        out: str | os.PathLike[str],
        *,
        most: int | None = None,
        every: float | None = None,
        prelabel: str | None = None,
    ) -> None:
        if (most is not None and most < 1) or (every is not None and not every >= 0):
            raise ClRayError("--most must be above 0, and --every cannot be negative.")
        if is_stream(os.fspath(source)):
            raise DataError(f"{source} is a stream. Take frames from it first, with `cl-ray sample --unknown`.")
        require_tool(prelabel)
        opened = Store(store)
        manifest = opened.manifest()
        self.store = Store(f"{opened.location}@{manifest.revision}")  # Every worker routes by the same revision.
        require_router(self.store)
        self.source, self.out = files.locate(source), files.locate(out)
        require_empty(self.out)
        self.footage = list_footage(source)
        self.inputs = plan_inputs(self.source, self.footage.sources, None)
        self.task, self.most, self.prelabel = manifest.task, most or TO_LABEL[manifest.task], prelabel

        self.chunks: list[Chunk] = []
        for each in enumerate(self.footage.sources):
            last = self.chunks[-1] if self.chunks else []
            if 0 < len(last) < CHUNK and not is_video(each[1]) and not is_video(last[0][1]):
                last.append(each)
            else:
                self.chunks.append([each])
        videos = max(1, sum(map(is_video, self.footage.sources)))
        self.stride = Stride(about=max(FRAMES_PER_VIDEO, VIDEO_FRAMES // videos)) if every is None else Stride(every)

    @property
    def estimated_frames(self) -> int:
        return sum(min(each.frames, self.stride.about or each.frames) for each in self.inputs)

    def scan_here(self) -> Iterator[pa.RecordBatch]:
        return Scanner(self.store).scan(enumerate(self.footage.sources), self.stride)

    def execute(self, batches: Iterable[pa.RecordBatch]) -> Discovery:
        """`batches` are the scan of all `chunks`, in order."""
        with scratch_folder() as folder:
            scan = Scan(f"{folder}/scan.parquet", batches)
            self._require_frames(scan)
            table, page = f"{self.out}/frames.parquet", f"{self.out}/report.html"
            groups = scan.find_groups(Scanner(self.store).known_domains())
            members, strays = scan.sort(groups, self.footage.sources, table, self.most)
        conditions, sheets = self._prepare(members)
        found = Discovery(table, page, len(scan), strays, conditions, scan.errors, self.footage.counts)
        if conditions:
            found.next_steps = self._next_steps(conditions[0])
        context = {"found": found, "sheets": sheets, "source": redact(self.source), "store": redact(str(self.store))}
        write_html(page, "discovery.html", context | {"clock": clock, "basename": posixpath.basename})
        return found

    def _require_frames(self, scan: Scan) -> None:
        if not len(scan):
            raise DataError(f"No frame of {self.source} could be read. {scan.errors[0]}")
        if len(scan) < FEWEST_FRAMES:
            raise DataError(
                f"{self.source} gave {len(scan)} frame{'s' * (len(scan) > 1)}, and finding a condition takes at least "
                f"{FEWEST_FRAMES}. `cl-ray predict` says whether a single frame is unknown."
            )

    def _prepare(self, groups: Sequence[Members]) -> tuple[list[Condition], list[list[tuple[str, str]]]]:
        """Write each group's folder. Also gives its contact sheet, as pictures with captions."""
        samples = [group.sample.items for group in groups]
        shown = [evenly(sample, SHOWN) for sample in samples]
        rivals = [
            [[sample[row] for row in rows] for rows in shortlists(_features(sample), self.most, self.task)]
            for sample in samples
        ]
        frames = self._fetch([each for members in (*shown, *(m for own in rivals for m in own)) for each in members])
        # So few frames are done before a graph would have been compiled.
        model = Model(str(self.store), backend="torch")

        conditions, sheets = [], []
        for index, group in enumerate(groups):
            winners = []
            for members in rivals[index]:
                winners.append(members[most_doubted(model, [frames[each[:2]].image for each in members])][:2])
            name = f"group-{index + 1}"
            folder = f"{self.out}/{name}"
            written = write_for_tools(self.out, folder, [frames[key] for key in sorted(winners)], model, self.prelabel)
            nearest = group.domains.most_common(1)[0][0]
            conditions.append(Condition(name, group.sample.seen, nearest, group.ranges, folder, written))
            sheets.append([_captioned(frames[each[:2]]) for each in shown[index]])
        return conditions, sheets

    def _fetch(self, members: Iterable[Member]) -> dict[tuple[int, int], Chosen]:
        """Each video is read once more, as far as the last frame that is wanted."""
        wanted: dict[int, set[int]] = defaultdict(set)
        for member in members:
            wanted[member.file].add(member.frame)
        fetched = {}
        for file, numbers in wanted.items():
            location, name = self.inputs[file].location, self.inputs[file].name
            if not is_video(location):
                fetched[file, 0] = Chosen(location, 0, None, location, name)
                continue
            for frame in self.stride.read(location):
                if frame.number in numbers:
                    fetched[file, frame.number] = Chosen(location, frame.number, frame.time, jpeg(frame.pixels), name)
                    numbers.remove(frame.number)
                if not numbers:
                    break
            if numbers:
                raise DataError(f"{location} changed while it was being read.")
        return fetched

    def _next_steps(self, group: Condition) -> list[str]:
        labelled = redact(group.folder) if self.prelabel == "label-studio" else "LABELLED"
        command = shlex.join(["cl-ray", "add-domain", redact(self.store.location), group.name, labelled, "--stage"])
        return [instructions(self.prelabel, self.task, redact(self.out), redact(group.folder)), command]


def _features(members: Sequence[Member]) -> np.ndarray:
    return np.stack([member.features for member in members])


def _captioned(frame: Chosen) -> tuple[str, str]:
    name = posixpath.basename(frame.name)
    return thumbnail(frame.image), name if frame.time is None else f"{clock(frame.time)} {name}"
