"""What the frozen base makes of the objects in a dataset, whatever the dataset calls them."""

from dataclasses import dataclass

import numpy as np

from cl_ray.core.boxes import CONFIDENCE, SAME_OBJECT, overlaps
from cl_ray.core.hardware import Hardware
from cl_ray.core.names import index_of, name_key
from cl_ray.core.tensors import to_batch
from cl_ray.data.examples import Split
from cl_ray.data.splitting import spread
from cl_ray.models.yolo.arbitration import LOOK_FROM, PEOPLE, arbitrate
from cl_ray.models.yolo.expert import YoloExpert
from cl_ray.store import Network, Objects

MOST_FRAMES = 64
FAINTEST = 0.01
"""A base class is a look-alike from this mean score on the objects. Five pictures show few of them outright."""
TIGHT = 0.7
"""Between a person and a thing, boxes of a lower mean IoU are a rider and what is ridden."""
FEWEST_FOUND = 0.2
"""If the base finds a smaller share of a class, it is only guessing."""
RARE_SHARE = 0.25
"""Of the likeliest look-alike's mean score."""
SAME_CLASS_SHARE, FEWEST_OBJECTS = 0.8, 5


@dataclass(frozen=True)
class Resemblance:
    """Between one class of the data and those of the base."""

    look_alikes: tuple[str, ...] = ()
    """What the base calls the objects, the likeliest first."""
    coverage: float = 0.0
    """The share of the objects that it boxes under those names."""
    same_as: str | None = None
    """The base's class that has the same objects: it is given to nearly all of them, and to little else."""
    usual: tuple[str, ...] = ()
    """The look-alikes that are not rare."""


def survey(
    base: Network, objects: Objects, hardware: Hardware, split: Split, most_frames: int = MOST_FRAMES
) -> dict[str, Resemblance]:
    """For each class of which `split` has an object."""
    expert = YoloExpert(base, objects, hardware)
    labels, scores, ious = [], [], []
    shown, shown_on = np.zeros(len(base.classes)), np.zeros((len(split.classes), len(base.classes)))
    for index in _frames_to_look_at(split, most_frames):
        truth, letterbox = split.boxes(index), expert.letterbox(split.image(index))
        raws = expert.raw(to_batch([letterbox.image]))
        ((corners, logits),) = expert.detector.head.decode(raws[0], FAINTEST)
        boxes, chances = letterbox.to_frame(corners.cpu().numpy())[0], logits.sigmoid().cpu().numpy()
        # A last cell that scores nothing stands in where no cell is on an object.
        chances = np.pad(chances, ((0, 0), (0, 1)))
        for label, cell_ious in zip(truth.labels, np.pad(overlaps(truth.xyxy, boxes), ((0, 0), (0, 1))), strict=True):
            on_object = chances * (cell_ious >= SAME_OBJECT)
            labels.append(label)
            scores.append(on_object.max(1))
            ious.append(cell_ious[on_object.argmax(1)])
        detections = arbitrate(expert.detections(raws, [letterbox], CONFIDENCE)[0][0], (), None)[0]
        for found, same in zip(detections, overlaps(detections, truth.xyxy) >= SAME_OBJECT, strict=True):
            shown[own := base.classes.index(found.label)] += 1
            shown_on[np.unique(truth.labels[same]), own] += 1

    resemblances = {}
    for label in np.unique(labels):
        rows = np.array(labels) == label
        exclusive = shown_on[label] / np.maximum(shown, 1)
        resemblances[split.classes[label]] = _resemblance(
            base, split, np.array(scores)[rows], np.array(ious)[rows], exclusive
        )
    return resemblances


def _frames_to_look_at(split: Split, most: int) -> list[int]:
    """Each class gets its share of them, so that a rare one is seen too."""
    holding: dict[int, list[int]] = {}
    for index in range(len(split)):
        for label in np.unique(split.boxes(index).labels).tolist():
            holding.setdefault(label, []).append(index)
    share = max(FEWEST_OBJECTS, most // max(1, len(holding)))
    return sorted({frames[place] for frames in holding.values() for place in spread(len(frames), share)})


def _resemblance(
    base: Network, split: Split, scores: np.ndarray, ious: np.ndarray, exclusive: np.ndarray
) -> Resemblance:
    """`scores` and `ious` are (objects, base classes). `exclusive` is the share of each one's boxes on the objects."""
    mean = scores.mean(0)
    is_tight = (mean >= FAINTEST) & ((scores * ious).sum(0) >= TIGHT * scores.sum(0))
    is_person = np.array([name_key(name) in PEOPLE for name in base.classes])
    is_alike = is_tight | ((mean >= FAINTEST) & ~is_person & ~(is_tight & is_person).any())
    alike = [row for row in np.argsort(-mean).tolist() if is_alike[row]]
    found = scores[(scores[:, alike] >= LOOK_FROM).any(1)]
    if len(found) < FEWEST_FOUND * len(scores):
        return Resemblance()
    first, name = alike[0], base.classes[alike[0]]
    agreement = min((found.argmax(1) == first).mean(), exclusive[first])
    is_same = len(found) >= FEWEST_OBJECTS and agreement >= SAME_CLASS_SHARE and index_of(name, split.classes) is None
    names = tuple(base.classes[row] for row in alike)
    usual = tuple(base.classes[row] for row in alike if mean[row] >= RARE_SHARE * mean[first])
    return Resemblance(names, len(found) / len(scores), name if is_same else None, usual)
