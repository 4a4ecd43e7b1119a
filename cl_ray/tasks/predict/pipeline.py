"""From a chunk of inputs to its rows and files. Threads decode ahead of the model, and encode and write behind it."""

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from cl_ray.core.errors import DataError
from cl_ray.core.results import Prediction
from cl_ray.data.frames import Frame, is_video
from cl_ray.data.video import jpeg
from cl_ray.inference.model import Model
from cl_ray.inference.pictures import annotate, png
from cl_ray.inference.stopping import until_stopped
from cl_ray.inference.video import VideoWriter
from cl_ray.io.writing import save
from cl_ray.tasks.predict.inputs import Input, PredictOptions
from cl_ray.tasks.predict.outputs import Outputs
from cl_ray.tasks.predict.parts import Parts, batched
from cl_ray.tasks.predict.rows import SCHEMAS, Row, answer_row, error_row

BATCH = 8
THREADS = 8
"""More than most jobs have cores, because on object storage they mostly wait."""
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Pipeline:
    def __init__(self, store: str, outputs: Outputs, options: PredictOptions) -> None:
        self.model, self.outputs, self.options = Model(store, options.precision), outputs, options
        self.parts = Parts(outputs, SCHEMAS[self.model.task])

    def run(self, chunk: Sequence[Input], advance: Callable[[int], None] = lambda frames: None) -> str:
        """Predict some images, or one video. Gives the part that holds their rows."""

        def rows() -> Iterator[Row]:
            for row in self._video(chunk[0]) if is_video(chunk[0].location) else self._images(chunk):
                advance(1)
                yield row

        return self.parts.write(chunk, rows())

    def _images(self, chunk: Sequence[Input]) -> Iterator[Row]:
        inputs, failures = {each.location: each for each in chunk}, list[Row]()

        def read(each: Input) -> list[Frame]:
            return list(self._read(each, failures))

        def write(answer: tuple[Frame, Prediction]) -> Row:
            frame, prediction = answer
            if self.options.pictures:
                save(self.outputs.picture(inputs[frame.source].name), jpeg(annotate(frame.pixels, prediction)))
            return self._row(inputs[frame.source], frame, prediction)

        yield from ahead(write, self._predict(frame for frames in ahead(read, chunk) for frame in frames))
        yield from failures

    def _video(self, each: Input) -> Iterator[Row]:
        failures = list[Row]()
        answers = self._predict(self._read(each, failures), camera=uuid.uuid4().hex)
        if self.options.track:
            from cl_ray.inference.tracking import Tracker

            tracker = Tracker(self.options.tracker)
            answers = ((frame, tracker.follow(frame.pixels, prediction)) for frame, prediction in answers)

        def write(answer: tuple[Frame, Prediction]) -> tuple[Row, np.ndarray | None]:
            return self._row(each, *answer), annotate(answer[0].pixels, answer[1]) if self.options.video else None

        def encode(written: tuple[Row, np.ndarray | None]) -> Row:
            row, picture = written
            if picture is not None:
                writer.add(picture, row["time"])
            return row

        with VideoWriter(self.outputs.video(each.name)) as writer:
            yield from ahead(encode, ahead(write, answers), threads=1)
        yield from failures

    def _read(self, each: Input, failures: list[Row]) -> Iterator[Frame]:
        """A file that fails ends here, with a row that says why. The frames before the fault are kept."""
        following = 0
        try:
            for frame in until_stopped(each.location, self.options.every, self.options.seconds):
                following = frame.number + 1
                yield frame
        except DataError as error:
            failures.append({"key": each.key, **error_row(each.location, following, error)})

    def _predict(self, frames: Iterable[Frame], camera: str | None = None) -> Iterator[tuple[Frame, Prediction]]:
        domain, confidence = self.options.domain, self.options.confidence
        for batch in batched(frames, BATCH):
            pixels = [frame.pixels for frame in batch]
            answers = self.model.predict(pixels, domain=domain, camera=camera, confidence=confidence)
            yield from zip(batch, answers, strict=True)

    def _row(self, each: Input, frame: Frame, prediction: Prediction) -> Row:
        mask = None
        if prediction.mask is not None:
            save(mask := self.outputs.mask(each.name, frame), png(prediction.mask))
        return {"key": each.key, **answer_row(frame, prediction, mask)}


def ahead(function: Callable[[_In], _Out], items: Iterable[_In], threads: int = THREADS) -> Iterator[_Out]:
    """`map` in threads, in order, and never more than a batch ahead of its reader."""
    pending: deque[Future[_Out]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > BATCH:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
