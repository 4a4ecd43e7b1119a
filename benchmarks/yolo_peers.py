"""A base with one specialist, against Ultralytics on the base alone: its `predict`, and its OpenVINO export.

mAP50-95 is of the base's own classes, on coco-val128.
"""

import shutil
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

import cl_ray
from benchmarks.inputs import ODD_SIZES, frames
from benchmarks.measuring import Side, timed
from benchmarks.options import IMAGE_SIZE
from benchmarks.stock_yolo import Stock, load
from cl_ray.config import DataSpec
from cl_ray.data import open_dataset
from cl_ray.data.examples import Split
from cl_ray.data.splitting import spread
from cl_ray.models.base import Expert
from cl_ray.models.scoring import score_expert


def product(options: Namespace, store: Path) -> dict[str, Side]:
    model = cl_ray.load(store)
    return _measure(options, model.predict, model.expert(next(iter(model.domains))))


def plain(options: Namespace, weights: Path) -> dict[str, Side]:
    sys.modules["openvino_telemetry"] = None  # Importing OpenVINO would report usage.
    stock = Stock(weights, options.work)
    return _measure(options, stock.boxes, stock, bgr=True)


def openvino_export(options: Namespace) -> Path:
    sys.modules["openvino_telemetry"] = None  # So would its converter.
    copy = Path(shutil.copy(options.base, options.work))  # Ultralytics exports beside the checkpoint.
    return Path(load(copy, options.work).export(format="openvino", imgsz=IMAGE_SIZE))


def _measure(
    options: Namespace, predict: Callable[[np.ndarray], object], expert: Expert, bgr: bool = False
) -> dict[str, Side]:
    def read(folder: Path, *sizes: tuple[int, int]) -> list[np.ndarray]:
        return [frame[..., ::-1].copy() if bgr else frame for frame in frames(folder, 3 * options.frames, *sizes)]

    traffic = options.data / "data/bdd/day/images/val"
    sides = {
        "ordinary traffic": timed(predict, read(traffic)),
        f"{options.dataset} frames": timed(predict, read(options.class_data / "valid/images")),
        "odd, mixed sizes": timed(predict, read(traffic, *ODD_SIZES), warm_up=()),
    }
    coco = open_dataset(DataSpec(data=str(options.data / "data/coco-val128")), "detection")
    samples = coco.val or coco.train
    scored = [samples[index] for index in spread(len(samples), 2 * options.scored)]
    sides["ordinary traffic"].accuracy = score_expert(expert, Split.of(coco, scored))["map"]
    return sides
