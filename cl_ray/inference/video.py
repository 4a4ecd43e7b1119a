"""Frames written as a video."""

from contextlib import ExitStack
from fractions import Fraction
from typing import Any

import av
import numpy as np

from cl_ray.io.writing import replacing

TICK = Fraction(1, 90_000)


class VideoWriter(ExitStack):
    """H.264 in MP4, at the first frame's size and with the source's own timing. No frames make no file."""

    def __init__(self, location: str) -> None:
        super().__init__()
        self._location, self._tick = location, -1
        self._stream: Any = None

    def add(self, pixels: np.ndarray, time: float) -> None:
        self._stream = stream = self._stream or self._open(*pixels.shape[:2])
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts = self._tick = max(self._tick + 1, round(time / TICK))
        frame.time_base = TICK
        stream.container.mux(stream.encode(frame))

    def _open(self, height: int, width: int) -> Any:
        file = self.enter_context(open(self.enter_context(replacing(self._location)), "wb"))  # noqa: SIM115
        # In fragments, so that the index does not grow in memory.
        container = self.enter_context(av.open(file, "w", "mp4", options={"movflags": "frag_keyframe+empty_moov"}))
        stream = container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        stream.width, stream.height = width + width % 2, height + height % 2
        stream.time_base = stream.codec_context.time_base = TICK
        self.callback(lambda: container.mux(stream.encode()))
        return stream
