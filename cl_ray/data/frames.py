"""The frames of image files, video files and streams, one at a time."""

import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import cv2
import numpy as np

from cl_ray.core.depth import to_eight_bits
from cl_ray.core.errors import DataError, redact
from cl_ray.data.filenames import is_image, is_video_file
from cl_ray.data.images import MAX_PIXELS, read_image
from cl_ray.io import files
from cl_ray.io.files import TooLarge

SILENCE_SECONDS = 20
"""A stream that sends nothing for this long has failed."""
KEYFRAME_SECONDS = 10
"""With frames wanted this far apart, only keyframes are decoded."""
RECONNECT_SECONDS = 60
"""An RTSP camera that breaks off is tried again for this long."""
_RETRY_SECONDS = 1
_LIVE = ("rtsp", "rtsps", "rtmp", "rtmps", "rtp", "srt", "udp", "tcp")
# A playlist can name anything: a stream must not lead to this machine's files, nor a file to the network.
_STREAM_OPTIONS = {"protocol_whitelist": ",".join((*_LIVE, "http", "https", "httpproxy", "tls", "crypto"))}
_STREAM_OPTIONS |= {"rtsp_flags": "prefer_tcp"}  # UDP loses packets, which smears frames, and firewalls drop it.
_FILE_OPTIONS = {"protocol_whitelist": "none"}


class Frame(NamedTuple):
    source: str
    pixels: np.ndarray
    """Upright RGB, in square pixels."""
    number: int = 0
    time: float | None = None
    """Seconds since the video's first frame. An image has none."""

    @property
    def name(self) -> str:
        return redact(self.source) + ("" if self.time is None else f" frame {self.number}")


class _Decoded(NamedTuple):
    number: int
    time: float
    frame: Any
    aspect: float
    """The width of a pixel over its height."""


def is_stream(location: str) -> bool:
    scheme = location.partition("://")[0].lower()
    if scheme in ("http", "https"):
        path = urlsplit(location).path
        return not (is_image(path) or ".zip" in path.lower())
    return files.is_remote(location) and scheme in _LIVE


def is_video(location: str) -> bool:
    return is_video_file(location) or is_stream(location)


def read_frames(
    location: str,
    *,
    every: float = 0,
    seconds: float | None = None,
    about: int | None = None,
    stop: threading.Event | None = None,
) -> Iterator[Frame]:
    """An image's one frame, or a video's: one in `every` seconds for the first `seconds`, or `about` so many in all.

    `stop` ends the wait for a camera that broke off.
    """
    if not is_video(location):
        yield Frame(location, read_image(location))
        return
    import av

    number = -1
    try:
        with ExitStack() as stack:
            if location.lower().startswith(("rtsp://", "rtsps://")):
                frames = _reconnecting(location, stop or threading.Event())
            else:
                container = _open(location, stack)
                if about and container.duration:
                    every = max(every, container.duration / av.time_base / about)
                frames = _decode(container, is_stream(location), sparse=bool(about) and every > KEYFRAME_SECONDS)
            stack.callback(frames.close)
            due = 0.0
            for number, time, frame, aspect in frames:
                if seconds is not None and time >= seconds:
                    break
                if time + 1e-6 >= due or not every:
                    due = every and ((time + 1e-6) // every + 1) * every
                    yield Frame(location, _as_shown(frame, aspect), number, time)
    except av.FFmpegError as error:
        cause = f"it sent nothing for {SILENCE_SECONDS} s" if isinstance(error, av.ExitError) else error.strerror
        raise DataError(f"{location} cannot be read: {cause}.") from None
    if number < 0:
        raise DataError(f"{location} holds no video frames.")


def _open(location: str, stack: ExitStack) -> Any:
    import av

    if is_stream(location):
        return stack.enter_context(av.open(location, options=_STREAM_OPTIONS, timeout=SILENCE_SECONDS))
    file = stack.enter_context(files.stream(location))
    return stack.enter_context(av.open(file, "r", options=_FILE_OPTIONS))


def _as_shown(frame: Any, aspect: float) -> np.ndarray:
    """RGB as a player shows it: stretched where the pixels are not square, and upright."""
    if frame.format.name in ("gray16le", "gray16be"):
        pixels = cv2.cvtColor(to_eight_bits(frame.to_ndarray()), cv2.COLOR_GRAY2RGB)
    else:
        pixels = frame.to_ndarray(format="rgb24")
    width = max(round(frame.width * aspect), 1)
    if width != frame.width:
        if width * frame.height > MAX_PIXELS:
            raise TooLarge(f"A video shows as {width}x{frame.height}; the limit is {MAX_PIXELS:,} pixels.")
        pixels = cv2.resize(pixels, (width, frame.height))
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def _reconnecting(location: str, stop: threading.Event) -> Generator[_Decoded, None, None]:
    """A camera's frames across breaks. Numbers go on, and times include the break."""
    import av

    latest: _Decoded | None = None
    heard = monotonic()
    while True:
        try:
            with ExitStack() as stack:
                container = _open(location, stack)
                number, time = (latest.number + 1, latest.time + monotonic() - heard) if latest else (0, 0.0)
                for item in _decode(container, live=True, sparse=False):
                    latest = item._replace(number=number + item.number, time=time + item.time)
                    yield latest
                    heard = monotonic()
        except av.FFmpegError:
            if latest is None:  # A wrong address or password is reported at once.
                raise
        if latest is None or stop.wait(_RETRY_SECONDS):
            return
        if monotonic() - heard > RECONNECT_SECONDS:
            raise DataError(f"{location} broke off, and did not come back within {RECONNECT_SECONDS} s.")


def _decode(container: Any, live: bool, sparse: bool) -> Generator[_Decoded, None, None]:
    """Each frame with its number and its time. Decoding recovers from damage, which a file then reports at its end."""
    import av

    if not (stream := container.streams.best("video")):
        return
    stream.thread_type = "AUTO"
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    stream.codec_context.skip_frame = "NONKEY" if sparse else "DEFAULT"
    rate = float(stream.guessed_rate or 25)
    number, start, time, damaged = 0, None, 0.0, 0
    for packet in container.demux(stream):
        try:
            frames, damaged = packet.decode(), damaged + packet.is_corrupt
        except av.InvalidDataError:
            frames, damaged = [], damaged + 1
        for frame in frames:
            stamp = number / rate if frame.time is None else frame.time
            # A camera's clock can jump back, and its first frame may have no time of its own.
            if start is None or stamp - start < time or (live and stamp - start == time):
                start = stamp - (time + 1 / rate if number else 0)
            time = stamp - start
            aspect = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1
            yield _Decoded(round(time * rate) if sparse else number, time, frame, float(aspect))
            number += 1
    if damaged and not live:
        raise av.InvalidDataError(0, f"it is cut short or damaged in {damaged} place(s), and gave {number} frames")
