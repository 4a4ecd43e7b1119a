"""A base with one specialist, against Ultralytics running two models on each decoded frame."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

import cl_ray
from benchmarks.inputs import ODD_SIZES, frames
from benchmarks.measuring import Side, timed
from benchmarks.stock_yolo import Stock, class_map


def plain(options: Namespace, store: Path) -> dict[str, Side]:
    """Without a checkpoint, the base runs twice."""
    label = options.dataset if options.checkpoint else None
    models = Stock(options.base, options.work), Stock(options.checkpoint or options.base, options.work, label)
    sides = _measure(options, lambda frame: [model.boxes(frame) for model in models], bgr=True)
    if options.checkpoint:
        sides[_own(options)].accuracy = class_map(models[1], options)
    return sides


def product(options: Namespace, store: Path) -> dict[str, Side]:
    model = cl_ray.load(store)
    sides = _measure(options, model.predict)
    sides[_own(options)].accuracy = class_map(model.expert(next(iter(model.domains))), options)
    return sides


def _measure(options: Namespace, predict: Callable[[np.ndarray], object], bgr: bool = False) -> dict[str, Side]:
    def read(folder: Path, *sizes: tuple[int, int]) -> list[np.ndarray]:
        return [frame[..., ::-1].copy() if bgr else frame for frame in frames(folder, 3 * options.frames, *sizes)]

    traffic = options.data / "data/bdd/day/images/val"
    return {
        "base and specialist, ordinary traffic": timed(predict, read(traffic)),
        _own(options): timed(predict, read(options.class_data / "valid/images")),
        "base and specialist, odd, mixed sizes": timed(predict, read(traffic, *ODD_SIZES), warm_up=()),
    }


def _own(options: Namespace) -> str:
    return f"base and specialist, {options.dataset} frames"
