"""Which frames look alike, from thumbnails of 256 bytes."""

from collections import defaultdict
from collections.abc import Iterator

import cv2
import numpy as np

from cl_ray.data.images import Header, decoded, opened, upright

_SIDE = 16
_BUCKET = 64  # Comparing with this many at most keeps the search linear, even for a parked camera.


def glance(content: bytes, name: str) -> tuple[bytes, Header]:
    """A grey thumbnail. It takes the whole file to make, so a damaged one is noticed."""
    with opened(content, name) as (image, header):
        image.draft(None, (4 * _SIDE, 4 * _SIDE))
        small = cv2.resize(decoded(image, content), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return upright(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), header.orientation).tobytes(), header


def distance(first: bytes, second: bytes) -> float:
    """The mean difference in grey levels."""
    return cv2.norm(np.frombuffer(first, np.uint8), np.frombuffer(second, np.uint8), cv2.NORM_L1) / _SIDE**2


def look_alikes(known: dict[str, bytes], others: dict[str, bytes]) -> Iterator[tuple[str, str]]:
    """Each of `others` that is a copy of a `known` frame, even resized or compressed again, with that frame."""
    buckets: dict[tuple[int, int], list[str]] = defaultdict(list)
    for name, thumbnail in known.items() if others else ():
        for band in _bands(thumbnail):
            if len(buckets[band]) < _BUCKET:
                buckets[band].append(name)
    exact = {thumbnail: name for name, thumbnail in known.items()}
    for name, thumbnail in others.items():
        if thumbnail in exact:
            yield name, exact[thumbnail]
            continue
        gaps = [(distance(thumbnail, known[near]), near) for band in _bands(thumbnail) for near in buckets[band]]
        # Night frames all differ little, so the allowance follows the contrast.
        if gaps and min(gaps)[0] <= 0.06 * np.frombuffer(thumbnail, np.uint8).std():
            yield name, min(gaps)[1]


def _bands(thumbnail: bytes) -> Iterator[tuple[int, int]]:
    """A 64-bit perceptual hash in four parts: hashes within three bits of each other share one."""
    spectrum = cv2.dct(np.frombuffer(thumbnail, np.uint8).reshape(_SIDE, _SIDE).astype(np.float32))[:8, :8]
    return enumerate(np.packbits(spectrum > 0).view(np.uint16).tolist())
