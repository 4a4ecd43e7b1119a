"""A training step of a whole network on CamVid's day: the same model, batch and crop, loading included."""

import time
from argparse import Namespace

import numpy as np

from benchmarks.measuring import WARM_UP, Side
from benchmarks.options import CONFIG, WHOLE

WORK = "train on a batch of 8 images"


def plain(options: Namespace) -> dict[str, Side]:
    from benchmarks import plain as stock

    model, ended = stock.train(options.camvid / "day", options.steps + WARM_UP)
    side = _steps(ended)
    side.accuracy = stock.miou(model, options.camvid / "day")
    return {WORK: side}


def product(options: Namespace) -> dict[str, Side]:
    from cl_ray.config import load_config
    from cl_ray.core.hardware import Hardware
    from cl_ray.engine.jobs import Session, execute
    from cl_ray.learning.planning import empty_plan, plan_domain

    train = {"steps": options.steps + WARM_UP}
    settings = {"store": options.work / "training", "data_root": options.camvid, "train": train}
    plan, ended = empty_plan(load_config(CONFIG, (WHOLE,), settings)), []
    job = plan_domain(plan, "day").jobs["expert"]
    result = execute(
        Session(plan.store, job, lambda progress: ended.append(time.perf_counter()), Hardware.detect()), {}
    )
    side = _steps(ended)
    side.accuracy = result["metrics"]["miou"]
    return {WORK: side}


def _steps(ended: list[float]) -> Side:
    return Side(np.diff(ended[WARM_UP - 1 :]).tolist())
