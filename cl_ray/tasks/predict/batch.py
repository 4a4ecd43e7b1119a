"""A prediction run: find what is left to do, have it done, and join the rows into one table."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from rich import progress as bars
from rich.console import Console

from cl_ray.core.errors import ClRayError, DataError, choices
from cl_ray.core.hardware import Hardware
from cl_ray.data.frames import is_stream, is_video
from cl_ray.data.video import list_footage
from cl_ray.graphs.runtimes import choose_runtime
from cl_ray.inference.filtering import ClassFilter, labels_of
from cl_ray.io import files
from cl_ray.io.writing import discard, replacing, save
from cl_ray.store import Store, StoreLocation
from cl_ray.tasks.predict.inputs import Input, PredictOptions, plan_inputs
from cl_ray.tasks.predict.outputs import COCO, PARTS, TABLE, Outputs
from cl_ray.tasks.predict.parts import Parts, batched, read_rows, write_rows
from cl_ray.tasks.predict.rows import SCHEMAS, Row, write_coco

CHUNK = 64
"""Images to a part: the most that an interrupted worker loses."""
Advance = Callable[[int], None]


@dataclass
class Summary:
    table: str
    files: int
    reused: int
    """Files whose rows are from an earlier run."""
    left_out: dict[str, int]
    """How many other files the source holds, by the reason why they were not predicted."""
    frames: int = 0
    unknown: int = 0
    domains: Counter[str] = field(default_factory=Counter)
    errors: int = 0
    first_error: str | None = None

    def count(self, row: Row) -> Row:
        if row["error"]:
            self.errors, self.first_error = self.errors + 1, self.first_error or row["error"]
        else:
            self.frames, self.unknown = self.frames + 1, self.unknown + row["unknown"]
            self.domains[row["domain"]] += 1
        return row


class Run:
    """Making one checks everything and writes nothing."""

    def __init__(
        self,
        store: StoreLocation,
        source: str | os.PathLike[str],
        outputs: Outputs,
        options: PredictOptions,
        coco: bool,
    ) -> None:
        opened = Store(store)
        manifest = opened.manifest()
        if options.staged is not None:
            manifest = opened.as_if_promoted(manifest, options.staged)
        domains = opened.live(manifest, "domain")
        if options.domain is not None and options.domain not in domains:
            raise ClRayError(
                f"{opened} has no live domain named {options.domain!r}. {choices(options.domain, domains)}"
            )
        if manifest.task != "detection" and (coco or options.track):
            raise ClRayError(f"--{'coco' if coco else 'track'} needs boxes, and {opened} is a segmentation store.")
        self.classes = labels_of(domains.values(), opened.live(manifest, "class").values())
        if options.classes is not None:
            ClassFilter.of(options.classes, self.classes, manifest.task)
        if options.backend != "auto":
            choose_runtime(Hardware("cpu", options.precision), options.backend)
        outputs.require_free()
        self.source = files.locate(source)
        footage = list_footage(source)
        others = {why: sum(not outputs.wrote(each) for each in paths) for why, paths in footage.left_out.items()}
        self.left_out = {why: count for why, count in others.items() if count}
        if not (sources := [location for location in footage.sources if not outputs.wrote(location)]):
            raise DataError(f"{self.source} holds only what was predicted into {outputs.root}. Choose another --out.")
        if options.track and not any(map(is_video, sources)):
            raise ClRayError(f"--track follows objects through a video, and {self.source} holds none.")
        self.store = f"{opened.location}@{manifest.revision}"  # Every worker answers from the same revision.
        self.outputs, self.options, self.coco = outputs, options, coco
        self.parts = Parts(outputs, SCHEMAS[manifest.task])
        live = {name: entry.live for name, entry in manifest.entries.items() if entry.live}
        context = [live, manifest.router.model_dump(), options.model_dump(), outputs.root]
        self.inputs = plan_inputs(self.source, sources, context)

    def execute(
        self, work: Callable[[list[list[Input]], Advance], Iterator[tuple[Sequence[Input], str]]], progress: bool
    ) -> Summary:
        """`work` predicts chunks, and yields each with its part."""
        save(self.outputs.at(f"{PARTS}/README"), b"What `cl-ray predict` has finished, so that a rerun skips it.\n")
        existing = self.outputs.existing()
        done = self.parts.keep((each for each in self.inputs if self._drawn(each) <= existing), existing)
        summary = Summary(self.outputs.at(TABLE), len(self.inputs), len(done), self.left_out)
        for name in (TABLE, COCO):  # If this run is cut short, they must not pass for its result.
            discard(self.outputs.at(name))
        left = [each for each in self.inputs if each.key not in done]
        videos = [[each] for each in left if is_video(each.location)]
        if chunks := [*videos, *batched((each for each in left if not is_video(each.location)), CHUNK)]:
            with _bar(None if videos else len(left), progress) as advance:
                for chunk, part in work(chunks, advance):
                    done |= {each.key: part for each in chunk}
        write_rows(summary.table, map(summary.count, self.parts.in_order(self.inputs, done)), self.parts.schema)
        if not summary.frames:
            raise DataError(f"Nothing could be predicted. {summary.first_error}")
        if is_stream(self.source):
            save(self.outputs.at(f"{PARTS}/stream"), b"")
        if self.coco:
            with replacing(self.outputs.at(COCO)) as draft, open(draft, "w") as file:
                write_coco(self.source, lambda: read_rows(summary.table), self.classes, file)
        return summary

    def here(
        self, chunks: list[list[Input]], advance: Advance, *, on_cpu: bool
    ) -> Iterator[tuple[Sequence[Input], str]]:
        from cl_ray.core.hardware import CPU
        from cl_ray.tasks.predict.pipeline import Pipeline

        pipeline = Pipeline(self.store, self.outputs, self.options, CPU if on_cpu else None)
        return ((chunk, pipeline.run(chunk, advance)) for chunk in chunks)

    def _drawn(self, each: Input) -> set[str]:
        if is_video(each.location):
            return {self.outputs.video(each.name)} if self.options.video else set()
        return {self.outputs.picture(each.name)} if self.options.pictures else set()


@contextmanager
def _bar(total: int | None, enabled: bool) -> Iterator[Advance]:
    """A log file gets a line for every thousand frames instead."""
    console = Console(stderr=True, quiet=not enabled, highlight=False)
    columns = ("Predicting", bars.BarColumn(), bars.MofNCompleteColumn(), "frames", bars.TimeRemainingColumn())
    bar = bars.Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=2)
    with bar if console.is_terminal else nullcontext():
        task = bar.add_task("", total=total)

        def advance(frames: int) -> None:
            bar.advance(task, frames)
            if not console.is_terminal and (count := int(bar.tasks[0].completed)) % 1000 < frames:
                console.print(f"{count:,} frames" + (f" of {total:,}" if total else ""))

        yield advance
