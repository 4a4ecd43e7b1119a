"""A stream has no end, so stopping it is no failure: what it gave so far is finished and kept."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack

from cl_ray.data.frames import Frame, is_stream, read_frames


def until_stopped(location: str, every: float, seconds: float | None) -> Iterator[Frame]:
    """A source's frames. While a stream is read, Ctrl-C and SIGTERM end it at the next frame."""
    stopped = threading.Event()
    with ExitStack() as handlers:
        if is_stream(location) and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                handlers.callback(signal.signal, number, signal.signal(number, lambda *_: stopped.set()))
        for frame in read_frames(location, every=every, seconds=seconds):
            yield frame
            if stopped.is_set():
                return
