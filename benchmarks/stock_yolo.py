"""Ultralytics' own `predict` and `train`, kept offline, on as many threads as the product has."""

import os
import shutil
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import torch
import yaml

from benchmarks.measuring import Side
from benchmarks.options import IMAGE_SIZE
from cl_ray.config import DataSpec
from cl_ray.core.results import Detection
from cl_ray.data import open_dataset
from cl_ray.data.examples import Split
from cl_ray.models.base import Expert
from cl_ray.models.scoring import score_expert

THREADS = torch.get_num_threads()
"""Ultralytics leaves one core idle, which on a small machine would flatter the product."""


def load(weights: Path, work: Path) -> Any:
    (folder := work / "yolo/Ultralytics").mkdir(parents=True, exist_ok=True)
    for name in ("Arial.ttf", "Arial.Unicode.ttf"):  # Even offline, it would download these.
        shutil.copyfile(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), folder / name)
    os.environ["YOLO_CONFIG_DIR"] = str(folder.parent)
    import cl_ray.models.yolo.offline  # noqa: F401

    # isort: split
    from ultralytics import YOLO, settings

    settings.update({name: False for name, value in settings.items() if value is True})  # Analytics and loggers.
    model = YOLO(weights)
    for event in ("on_predict_start", "on_train_start"):
        model.add_callback(event, lambda _: torch.set_num_threads(THREADS))
    return model


class Stock:
    """An Ultralytics model as an expert, for our metric. `label` renames its one class."""

    def __init__(self, weights: Path, work: Path, label: str | None = None) -> None:
        self.model = load(weights, work)
        self.classes = (label,) if label else tuple(self.model.names.values())
        self.settings = {"imgsz": IMAGE_SIZE, "verbose": False} | ({"half": True} if torch.cuda.is_available() else {})

    def boxes(self, bgr: np.ndarray, confidence: float = 0.25) -> list[list[float]]:
        return self.model.predict(bgr, conf=confidence, **self.settings)[0].boxes.data.tolist()

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[list[Detection]]:
        found = (self.boxes(frame[..., ::-1].copy(), confidence or 0.25) for frame in frames)
        return [[Detection(self.classes[int(c)], s, (x, y, r, b)) for x, y, r, b, s, c in rows] for rows in found]


def class_map(expert: Expert, options: Namespace) -> float:
    """mAP50-95 by the product's metric, on the validation and test splits together."""
    dataset = open_dataset(DataSpec(data=str(options.class_data)), "detection")
    examples = Split.of(dataset, dataset.val + dataset.test).examples
    return score_expert(expert, Split((options.dataset,), examples, {dataset.classes[0]: options.dataset}))["map"]


def train(options: Namespace) -> Side:
    """An earlier run's time is the one that Ultralytics recorded in its checkpoint, which leaves out start-up."""
    if checkpoint := options.checkpoint:
        side = Side([load(checkpoint, options.work).ckpt["train_results"]["time"][-1]], megabytes=None)
    else:
        root = options.work / "yolo/data"  # A copy, because Ultralytics writes caches beside the labels.
        for file in options.class_data.glob("*/*/*"):
            (copy := root / file.relative_to(options.class_data)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        splits = {"path": str(root), "train": "train/images", "val": "valid/images", "names": [options.dataset]}
        (root / "data.yaml").write_text(yaml.safe_dump(splits))
        started, model = time.perf_counter(), load(options.base, options.work)
        # Mixed precision is asked for by name: `True` would download a model to check it with.
        amp = "bf16" if torch.cuda.is_available() else False
        quiet = {"val": False, "plots": False, "project": options.work / "yolo"}
        model.train(data=root / "data.yaml", epochs=options.epochs, imgsz=IMAGE_SIZE, amp=amp, **quiet)
        side, checkpoint = Side([time.perf_counter() - started]), model.trainer.last
    side.accuracy = class_map(Stock(checkpoint, options.work, options.dataset), options)
    return side
