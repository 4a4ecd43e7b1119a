"""The frames of image files, video files and streams, one at a time."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from cl_ray.core.errors import DataError, redact
from cl_ray.data.images import MAX_PIXELS, read_image
from cl_ray.data.tree import is_image
from cl_ray.io import files

SILENCE_SECONDS = 20
"""A stream that sends nothing for this long has failed."""
KEYFRAME_SECONDS = 10
"""With frames wanted this far apart, only keyframes are decoded."""
_VIDEO = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|mpe?g|m2?ts|ts|flv|wmv|3gp|h26[45]|hevc|mjpe?g)$", re.IGNORECASE)
_LIVE = ("rtsp", "rtsps", "rtmp", "rtmps", "rtp", "srt", "udp", "tcp")
# A playlist can name anything: a stream must not lead to this machine's files, nor a file to the network.
_STREAM_OPTIONS = {"protocol_whitelist": ",".join((*_LIVE, "http", "https", "httpproxy", "tls", "crypto"))}
_FILE_OPTIONS = {"protocol_whitelist": "none"}


class Frame(NamedTuple):
    source: str
    pixels: np.ndarray
    """Upright RGB."""
    number: int = 0
    time: float | None = None
    """Seconds since the video's first frame. An image has none."""

    @property
    def name(self) -> str:
        return redact(self.source) + ("" if self.time is None else f" frame {self.number}")


def is_stream(location: str) -> bool:
    scheme = location.partition("://")[0].lower()
    if scheme in ("http", "https"):
        path = urlsplit(location).path
        return not (is_image(path) or ".zip" in path.lower())
    return files.is_remote(location) and scheme in _LIVE


def is_video(location: str) -> bool:
    return bool(_VIDEO.search(location)) or is_stream(location)


def read_frames(
    location: str, *, every: float = 0, seconds: float | None = None, about: int | None = None
) -> Iterator[Frame]:
    """An image's one frame, or a video's: one in `every` seconds for the first `seconds`, or `about` so many in all."""
    if not is_video(location):
        yield Frame(location, read_image(location))
        return
    import av

    number = -1
    try:
        with ExitStack() as stack:
            if live := is_stream(location):
                container = av.open(location, options=_STREAM_OPTIONS, timeout=SILENCE_SECONDS)
            else:
                file = stack.enter_context(files.stream(location))
                container = av.open(file, "r", options=_FILE_OPTIONS, metadata_errors="replace")
            stack.callback(container.close)
            if about and container.duration:
                every = max(every, container.duration / av.time_base / about)
            due = 0.0
            for number, time, frame in _decode(container, live, sparse=bool(about) and every > KEYFRAME_SECONDS):
                if seconds is not None and time >= seconds:
                    break
                if time + 1e-6 >= due or not every:
                    due = every and ((time + 1e-6) // every + 1) * every
                    pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield Frame(location, np.ascontiguousarray(pixels), number, time)
    except av.FFmpegError as error:
        cause = f"it sent nothing for {SILENCE_SECONDS} s" if isinstance(error, av.ExitError) else error.strerror
        raise DataError(f"{location} cannot be read: {cause}.") from None
    if number < 0:
        raise DataError(f"{location} holds no video frames.")


def _decode(container: Any, live: bool, sparse: bool) -> Iterator[tuple[int, float, Any]]:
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
            if start is None or stamp - start < time:  # A camera's clock can jump back.
                start = stamp - (time + 1 / rate if number else 0)
            time = stamp - start
            yield round(time * rate) if sparse else number, time, frame
            number += 1
    if damaged and not live:
        raise av.InvalidDataError(0, f"it is cut short or damaged in {damaged} place(s), and gave {number} frames")
