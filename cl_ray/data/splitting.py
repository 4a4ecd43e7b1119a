"""Holding out validation frames from a dataset that has none."""

import itertools
import re
import statistics
from collections.abc import Sequence

import numpy as np

from cl_ray.core.errors import DataError
from cl_ray.data.dataset import Sample
from cl_ray.data.images import MAX_FILE_BYTES
from cl_ray.data.likeness import distance, glance
from cl_ray.io import files

_ROBOFLOW_COPY = re.compile(r"\.rf\.\w+\.\w+$")
_MAX_BLOCKS = 4
_MAX_GAP = 30  # A second of video.
_PROBES = 12


def hold_out(samples: Sequence[Sample], share: float) -> tuple[list[Sample], list[Sample]]:
    """The rest, and about `share` of the samples in a few blocks. In footage, frames beside a block go to neither."""
    groups = [list(group) for _, group in itertools.groupby(samples, lambda s: _ROBOFLOW_COPY.sub("", s.image))]
    if len(groups) < 2:
        groups = [[sample] for sample in samples]
    count = len(groups)
    if count < 2:
        return list(samples), []

    wanted = min(max(round(count * share), 1), count - 1)
    blocks = min(max(min(wanted, count - wanted) // 4, 1), _MAX_BLOCKS)
    # Gaps never take more than a quarter of the frames that are left for training.
    gap = min(max(count // 100, 1), _MAX_GAP, (count - wanted) // (8 * blocks))
    if gap and not _is_footage([group[0] for group in groups]):
        gap = 0

    held: set[int] = set()
    near: set[int] = set()
    for block in range(blocks):
        start = (count - wanted) * (2 * block + 1) // (2 * blocks) + len(held)
        if blocks == 1:  # At the end, a block has one neighbour and not two.
            start = count - wanted
        end = start + (wanted + block) // blocks
        held.update(range(start, end))
        near.update(range(start - gap, end + gap))
    rest = [sample for index, group in enumerate(groups) if index not in near for sample in group]
    return rest, [sample for index in sorted(held) for sample in groups[index]]


def _is_footage(samples: Sequence[Sample]) -> bool:
    """Whether neighbours look more alike than frames far apart. In doubt, they do."""
    count = len(samples)
    starts = sorted({(count - 1) * probe // _PROBES for probe in range(_PROBES)})
    try:
        pairs = [[_thumbnail(samples[index]) for index in (start, start + 1)] for start in starts]
    except DataError:
        return True
    beside = statistics.median(distance(*pair) for pair in pairs)
    apart = statistics.median(distance(first[0], second[0]) for first, second in itertools.combinations(pairs, 2))
    return beside <= max(0.8 * apart, 2)


def _thumbnail(sample: Sample) -> bytes:
    return glance(files.read_bytes(sample.image, MAX_FILE_BYTES), sample.image)[0]


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced indices below `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
