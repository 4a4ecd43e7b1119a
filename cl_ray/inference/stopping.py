"""A stream or a server has no end, so stopping it is no failure: the work in hand is finished and kept."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from cl_ray.data.frames import Frame, is_stream, read_frames


@contextmanager
def signalled() -> Iterator[threading.Event]:
    """An event that Ctrl-C and SIGTERM set. Python gives signals to the main thread alone."""
    stop = threading.Event()
    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                handlers.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop


def until_stopped(location: str, every: float, seconds: float | None) -> Iterator[Frame]:
    """A source's frames. While a stream is read, a signal ends it at the next frame."""
    with signalled() if is_stream(location) else nullcontext(threading.Event()) as stop:
        for frame in read_frames(location, every=every, seconds=seconds, stop=stop):
            yield frame
            if stop.is_set():
                return
