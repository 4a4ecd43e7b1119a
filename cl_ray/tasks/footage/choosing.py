"""Which frames are worth labelling: one of each kind of scene, and of that kind one that the model doubts.

That beats evenly spaced frames when a few masks are labelled. With many there is nothing left to gain.
"""

from collections.abc import Sequence

import numpy as np

from cl_ray.config import Task
from cl_ray.data import ImageSource
from cl_ray.data.video import evenly
from cl_ray.inference.model import Model
from cl_ray.tasks.footage.grouping import k_means

FEW = 20
RIVALS = 4
"""The frames of each kind that the expert is run on."""


def choice_helps(task: Task, most: int) -> bool:
    return task == "segmentation" and most <= FEW


def shortlists(features: np.ndarray, most: int, task: Task) -> list[list[int]]:
    """For each of up to `most` frames to label, the rows of `features` that it may be."""
    distinct = np.sort(np.unique(features, axis=0, return_index=True)[1])
    if len(distinct) <= most or not choice_helps(task, most):
        return [[index] for index in evenly(distinct.tolist(), most)]
    kinds = k_means(features[distinct], most)
    return [evenly(distinct[kinds == kind].tolist(), RIVALS) for kind in np.unique(kinds)]


def most_doubted(model: Model, images: Sequence[ImageSource]) -> int:
    """A model doubts the pixels where classes meet, so this is the frame whose mask has the most borders."""
    if len(images) == 1:
        return 0
    masks = (np.asarray(model.predict(image).mask) for image in images)
    return int(np.argmax([_border_length(mask) for mask in masks]))


def _border_length(mask: np.ndarray) -> float:
    """In units of the frame's side, so that frames of two sizes compare."""
    borders = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return borders / np.sqrt(mask.size)
