"""A look at a dataset: some of its frames, with their labels drawn."""

import posixpath

import cv2
import numpy as np

from cl_ray.core.errors import DataError
from cl_ray.data.dataset import Dataset, Sample
from cl_ray.data.drawing import contact_sheet, draw_boxes, draw_mask
from cl_ray.data.images import read_image
from cl_ray.data.masks import IGNORE

_COLUMNS, _ROWS, _WIDTH = 4, 2, 400


def dataset_sheet(dataset: Dataset) -> np.ndarray:
    """Up to eight frames from each split, evenly spread. One that cannot be read is shown grey."""
    rows = []
    for split, samples in dataset.splits.items():
        count = min(len(samples), _COLUMNS * _ROWS)
        cells = [_cell(dataset, split, samples[index * len(samples) // count]) for index in range(count)]
        rows += [cells[start : start + _COLUMNS] for start in range(0, count, _COLUMNS)]
    return contact_sheet(rows, _WIDTH)


def _cell(dataset: Dataset, split: str, sample: Sample) -> tuple[np.ndarray, str]:
    caption = f"{split}: {posixpath.basename(sample.image).partition('?')[0]}"
    try:
        return _drawn(dataset, sample), caption
    except DataError:
        return np.full((3, 4, 3), 96, np.uint8), f"error in {caption}"


def _drawn(dataset: Dataset, sample: Sample) -> np.ndarray:
    image = read_image(sample.image)
    if dataset.task == "segmentation":
        image = draw_mask(image, dataset.read_mask(sample), dataset.classes or [str(n) for n in range(IGNORE)])
    scale = _WIDTH / image.shape[1]
    image = cv2.resize(image, (_WIDTH, max(round(image.shape[0] * scale), 1)), interpolation=cv2.INTER_AREA)
    if dataset.task != "detection":
        return image
    boxes = dataset.read_boxes(sample)
    return draw_boxes(image, boxes.xyxy * scale, [dataset.classes[label] for label in boxes.labels])
