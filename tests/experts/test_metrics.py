"""Our scores against independent libraries'."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchmetrics.functional.classification import multiclass_jaccard_index

from cl_ray.core.results import Detection
from cl_ray.data import IGNORE, Boxes
from cl_ray.metrics.detection import BoxMetric
from cl_ray.metrics.segmentation import MaskMetric


@given(st.integers(0, 1000))
def test_miou_agrees_with_torchmetrics(seed):
    rng, names = np.random.default_rng(seed), list("abcde")
    truth = rng.choice([0, 1, 2, 3, IGNORE], (3, 12, 9)).astype(np.uint8)
    masks = np.where(rng.random(truth.shape) < 0.6, truth % 5, rng.integers(5, size=truth.shape))
    metric = MaskMetric(names)
    for one, mask in zip(truth, masks, strict=True):
        # The expert lists its classes backwards.
        metric.add(one, 4 - mask, names[::-1])
    iou = multiclass_jaccard_index(torch.tensor(masks), torch.tensor(truth).long(), 5, "none", ignore_index=IGNORE)
    assert metric.result()["miou"] == pytest.approx(100 * iou[:4].mean().item(), abs=1e-3)
    assert list(metric.result()["iou"]) == names[:4]


def test_a_class_that_the_truth_lacks_is_a_miss():
    metric = MaskMetric(["road"])
    metric.add(np.zeros((1, 4), np.uint8), np.array([[0, 1, 1, 1]]), ["rickshaw", "road"])
    assert metric.result()["miou"] == 75


def test_no_detections_score_zero():
    metric = BoxMetric(["car"])
    metric.add(Boxes(np.array([[0, 0, 5, 5.0]]), np.array([0]), np.array([False]), np.array([False])), [])
    assert metric.result() == {"map": 0, "map50": 0, "ap": {"car": 0}}


@given(st.integers(0, 1000))
def test_map_agrees_with_pycocotools(seed):
    rng, names = np.random.default_rng(seed), ["car", "bus", "tram"]
    metric, truths, results = BoxMetric(names), [], []
    for image in range(6):
        xywh, labels, crowd = rng.uniform(10, 90, (5, 4)), rng.integers(2, size=5), np.arange(5) == image
        guesses = np.tile(xywh, (2, 1)) + rng.normal(0, 2, (10, 4))
        guessed, scores = np.where(rng.random(10) < 0.8, np.tile(labels, 2), 2), rng.random(10)
        corners, found = (np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]) for b in (xywh, guesses))
        detections = [Detection(names[c], s, tuple(b)) for c, s, b in zip(guessed, scores, found.tolist(), strict=True)]
        metric.add(Boxes(corners, labels, crowd, np.zeros(5, bool)), detections)
        for box, label, is_crowd in zip(xywh.tolist(), labels.tolist(), crowd, strict=True):
            place = {"bbox": box, "area": box[2] * box[3], "iscrowd": int(is_crowd)}
            truths.append({"id": len(truths) + 1, "image_id": image, "category_id": label, **place})
        rows = zip(guesses.tolist(), guessed.tolist(), scores, strict=True)
        results += [{"image_id": image, "category_id": c, "bbox": b, "score": s} for b, c, s in rows]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i} for i in range(6)],
        "categories": [{"id": i} for i in range(3)],
        "annotations": truths,
    }
    coco.createIndex()
    reference = COCOeval(coco, coco.loadRes(results), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    scored = metric.result()
    assert [scored["map"], scored["map50"]] == pytest.approx(100 * reference.stats[:2], abs=1e-6)
