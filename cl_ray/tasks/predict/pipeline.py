"""From a chunk of inputs to its rows and files. Threads decode ahead of the model, and encode and write behind it."""

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from cl_ray.core.errors import DataError
from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Prediction
from cl_ray.data.frames import Frame, is_video
from cl_ray.data.video import jpeg
from cl_ray.inference.model import Model
from cl_ray.inference.pictures import annotate, png
from cl_ray.inference.stopping import until_stopped
from cl_ray.io.writing import save
from cl_ray.tasks.predict.inputs import Input, PredictOptions
from cl_ray.tasks.predict.outputs import Outputs
from cl_ray.tasks.predict.parts import Parts, batched
from cl_ray.tasks.predict.rows import SCHEMAS, Row, answer_row, error_row

BATCH = 8
THREADS = 8
"""More than most jobs have cores, because on object storage they mostly wait."""
Answered = tuple[Frame, Prediction]
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Pipeline:
    def __init__(self, store: str, outputs: Outputs, options: PredictOptions, hardware: Hardware | None = None) -> None:
        device = hardware.name if hardware else None
        self.model = Model(store, options.precision, device=device, staged=options.staged, backend=options.backend)
        self.outputs, self.options = outputs, options
        self.class_filter = None if options.classes is None else self.model.class_filter(options.classes)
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

        def predict(batch: list[Frame]) -> list[Answered]:
            """A frame that the model refuses takes no other with it."""
            try:
                return self._predict(batch)
            except DataError as error:
                if len(batch) > 1:
                    return [answer for frame in batch for answer in predict([frame])]
                failures.append(_refusal(inputs[batch[0].source], batch[0], error))
                return []

        def write(answer: Answered) -> Row:
            frame, prediction = answer[0], self._filter(answer[1])
            if self.options.pictures:
                save(self.outputs.picture(inputs[frame.source].name), jpeg(annotate(frame.pixels, prediction)))
            return self._row(inputs[frame.source], frame, prediction)

        batches = batched((frame for frames in ahead(read, chunk) for frame in frames), BATCH)
        yield from ahead(write, (answer for batch in batches for answer in predict(batch)))
        yield from failures

    def _video(self, each: Input) -> Iterator[Row]:
        from cl_ray.inference.video import VideoWriter  # Importing PyAV would slow a one-image command down.

        failures, camera = list[Row](), uuid.uuid4().hex

        def predict() -> Iterator[Answered]:
            for batch in batched(self._read(each, failures), BATCH):
                try:
                    yield from self._predict(batch, camera)
                except DataError as error:
                    failures.append(_refusal(each, batch[0], error))
                    return

        answers = predict()
        if self.options.track:
            from cl_ray.inference.tracking import Tracker

            tracker = Tracker(self.options.tracker)
            answers = ((frame, tracker.follow(frame.pixels, prediction)) for frame, prediction in answers)

        def write(answer: Answered) -> tuple[Row, np.ndarray | None]:
            # The filter comes after the tracker, which may relabel a box.
            frame, prediction = answer[0], self._filter(answer[1])
            return self._row(each, frame, prediction), annotate(
                frame.pixels, prediction
            ) if self.options.video else None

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

    def _predict(self, batch: list[Frame], camera: str | None = None) -> list[Answered]:
        domain, confidence = self.options.domain, self.options.confidence
        answers = self.model.predict([f.pixels for f in batch], domain=domain, camera=camera, confidence=confidence)
        return list(zip(batch, answers, strict=True))

    def _filter(self, prediction: Prediction) -> Prediction:
        return self.class_filter(prediction) if self.class_filter else prediction

    def _row(self, each: Input, frame: Frame, prediction: Prediction) -> Row:
        mask = None
        if prediction.mask is not None:
            save(mask := self.outputs.mask(each.name, frame), png(prediction.mask))
        return {"key": each.key, **answer_row(frame, prediction, mask)}


def _refusal(each: Input, frame: Frame, error: DataError) -> Row:
    named = DataError(f"{each.location} cannot be predicted. {error}")
    return {"key": each.key, **error_row(each.location, frame.number, named)}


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
