"""Reading every file of a dataset once, to find all its problems before training starts."""

import hashlib
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from cl_ray.core.errors import DataError, redact
from cl_ray.data.dataset import Dataset, Problem, Sample
from cl_ray.data.images import MAX_FILE_BYTES, Header
from cl_ray.data.likeness import distance, glance, look_alikes
from cl_ray.data.masks import IGNORE, Color, shown_colors
from cl_ray.data.report import Report
from cl_ray.io import files

_BATCH = 256
_RESAVED = 0.5
"""Grey levels by which a thumbnail moves when its image is saved again. A fixed camera's frames differ by more."""


@dataclass
class _Findings:
    digest: bytes = b""
    size: tuple[int, int] | None = None
    thumbnail: bytes = b""
    counts: np.ndarray | int = 0
    teaches: bool = False
    """Whether its labels show anything to learn."""
    palette: dict[int, Color] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def check_dataset(dataset: Dataset) -> Report:
    fingerprint = hashlib.sha256(json.dumps([dataset.task, dataset.classes]).encode())
    problems = list(dataset.problems)
    sizes: Counter[tuple[int, int]] = Counter()
    splits = {split: samples for split, samples in dataset.splits.items() if samples}
    counts = {split: np.zeros(_bins(dataset), np.int64) for split in splits}
    thumbnails: dict[str, dict[str, bytes]] = {split: {} for split in dataset.splits}
    frame_ids = {}
    teaching: set[str] = set()
    palettes: dict[tuple[int, Color], str] = {}
    for split, samples in splits.items():
        fingerprint.update(f"{split} {len(samples)}".encode())
        for sample, found in zip(samples, _inspect_all(dataset, samples), strict=True):
            fingerprint.update(found.digest)
            problems += found.problems
            counts[split] += found.counts
            if found.teaches:
                teaching.add(split)
            for entry in found.palette.items():
                palettes.setdefault(entry, sample.label_name)
            if found.size:
                sizes[found.size] += 1
                thumbnails[split][sample.image] = found.thumbnail
                frame_ids[sample.image] = int.from_bytes(found.digest[:8], signed=True)
    copies = set()
    for split, called in (("val", "validation"), ("test", "test")):
        for image, twin in look_alikes(thumbnails["train"], thumbnails[split]):
            if distance(thumbnails[split][image], thumbnails["train"][twin]) <= _RESAVED:
                copies.add(image)
            kind = f"{called} images also in training"
            problems.append(Problem.counted(image, kind, f"is the same or nearly the same as {twin}"))

    total = sum(counts.values(), np.zeros(_bins(dataset), np.int64))
    named = dict(enumerate(dataset.classes)) or {int(value): str(value) for value in np.flatnonzero(total)}
    problems += _differing_palettes(palettes)
    if dataset.task and not any(problem.error for problem in problems):
        totals = {name: int(total[index]) for index, name in named.items()}
        problems += _nothing_to_learn(dataset, totals, teaching) or _absent_classes(dataset, totals)
    problems += _similar_names(dataset)
    return Report(
        task=dataset.task,
        format=dataset.format,
        classes=tuple(named.values()),
        images={split: len(samples) for split, samples in splits.items()},
        counts={split: {name: int(counts[split][index]) for index, name in named.items()} for split in splits},
        unlabelled=int(total[IGNORE]) if dataset.task == "segmentation" and dataset.classes else 0,
        sizes=sizes,
        problems=problems,
        fingerprint=fingerprint.hexdigest(),
        frame_ids=frame_ids,
        copies=frozenset(copies),
        files_read=dataset.files_read,
        files_left_out=dataset.left_out,
    )


def _bins(dataset: Dataset) -> int:
    return max(IGNORE + 1, len(dataset.classes))


def _inspect_all(dataset: Dataset, samples: list[Sample]) -> Iterator[_Findings]:
    threads = 16 if files.is_remote(dataset.location) else min(16, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(samples), _BATCH):
            yield from pool.map(lambda sample: _inspect(dataset, sample), samples[start : start + _BATCH])


def _inspect(dataset: Dataset, sample: Sample) -> _Findings:
    found, name = _Findings(), redact(sample.image)
    try:
        content = files.read_bytes(sample.image, MAX_FILE_BYTES)
        found.thumbnail, header = glance(content, name)
        found.size, found.digest = header.size, hashlib.sha256(content).digest()
        if dataset.task:
            name = sample.label_name
            _inspect_label(dataset, sample, header, found)
    except DataError as error:
        found.problems.append(Problem(name, str(error)))
    return found


def _inspect_label(dataset: Dataset, sample: Sample, header: Header, found: _Findings) -> None:
    """The digest is of the decoded labels, so it follows the options and not the way that a file was saved."""
    if dataset.task == "segmentation":
        content = sample.read_label()
        mask = dataset.decode_mask(sample, content, header)
        found.counts = np.bincount(mask.ravel(), minlength=_bins(dataset))
        found.palette = shown_colors(dataset.masks, content, sample.label_name)
        blank = [IGNORE, dataset.classes.index(dataset.unpainted)] if dataset.unpainted else [IGNORE]
        found.teaches = found.counts[blank].sum() < mask.size or not dataset.classes
        decoded = mask.tobytes()
    else:
        boxes, repairs = dataset.decode_boxes(sample, sample.read_label(), header)
        found.counts = np.bincount(boxes.labels, minlength=_bins(dataset))
        found.problems += [Problem.counted(sample.label_name, kind, f"had {kind}: {n}") for kind, n in repairs.items()]
        found.teaches = not (boxes.crowd | boxes.difficult).all()
        decoded = b"".join(array.tobytes() for array in (boxes.xyxy, boxes.labels, boxes.crowd, boxes.difficult))
    found.digest += hashlib.sha256(decoded).digest()


def _differing_palettes(palettes: dict[tuple[int, Color], str]) -> list[Problem]:
    """An editor that saves each mask with a palette of its own numbers the classes differently in each."""
    recolored = {value for value, count in Counter(value for value, _ in palettes).items() if count > 1}
    first_seen: dict[Color, tuple[int, str]] = {}
    for (value, color), file in palettes.items():
        other_value, other_file = first_seen.setdefault(color, (value, file))
        if other_file != file and recolored & {value, other_value}:
            message = (
                f"The masks' palettes differ: the colour {list(color)} is value {value} in {file}, but {other_value} "
                f"in {other_file}. Read them by colour, with each class's, such as colors: {{road: {list(color)}}}."
            )
            return [Problem(file, message)]
    return []


def _nothing_to_learn(dataset: Dataset, totals: dict[str, int], teaching: set[str]) -> list[Problem]:
    if "train" in teaching or (teaching and not dataset.train):
        return []
    if teaching:
        cause = "has no label to learn from in its training images"
    elif not any(totals.values()):
        cause = "has no label of any of its classes"
    elif dataset.task == "detection":
        cause = "has only boxes that are marked iscrowd or difficult"
    else:
        cause = f"has only pixels of {dataset.unpainted}"
    where = redact(dataset.location)
    return [Problem(where, f"{where} {cause}, so there is nothing to learn{' or score' * (not teaching)}.")]


def _absent_classes(dataset: Dataset, totals: dict[str, int]) -> list[Problem]:
    where = redact(dataset.location)
    absent = [name for name, total in totals.items() if not total]
    return [Problem.counted(where, "classes without labels", f"has no label of the class {name}") for name in absent]


def _similar_names(dataset: Dataset) -> Iterator[Problem]:
    """Names typed for each box drift: Car, car and `car.` would be learned as rivals."""
    spellings: dict[str, str] = {}
    for name in dataset.classes:
        letters = re.sub(r"[\s._-]", "", unicodedata.normalize("NFKC", name).casefold())
        if (first := spellings.setdefault(letters, name)) != name:
            detail = f"has both {first} and {name}. If they are one class, set rename: {{{name}: {first}}}"
            yield Problem.counted(dataset.location, "classes spelt in two ways", detail)
