"""Experiments on YOLOv8n at 416 pixels. False alarms are counted on BDD's 100 validation frames."""

import random
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cl_ray
from benchmarks.options import IMAGE_SIZE
from benchmarks.workspace import Rows, Workspace

TIMES_OF_DAY = ("day", "night", "twilight")


def ambulance(workspace: Workspace) -> Rows:
    for seed in workspace.seeds:
        store, data = workspace.fresh(f"ambulance-{seed}"), workspace.data / "ambulance"
        options = "--base-data", workspace.data / "coco-val128", f"train.seed={seed}"
        figures = _add(workspace, store, "ambulance", data, *_negatives(workspace), *options)
        result = cl_ray.evaluate(store, {"bdd": workspace.data / "bdd/day"}, baseline=_base(workspace))
        changes = result["changes"]["bdd"]["classes"]
        vehicles = {f"{name} {when}": changes[name][when] for name in ("car", "truck") for when in ("before", "after")}
        yield f"seed {seed}", figures | vehicles


def few_pictures(workspace: Workspace) -> Rows:
    for count, has_negatives in ((15, True), (5, True), (15, False)):
        for seed in workspace.seeds:
            data = _subset(workspace, _draw(workspace, seed)[:count])
            options = _negatives(workspace) if has_negatives else ()
            figures = _add(workspace, workspace.fresh("few-pictures"), "ambulance", data, *options)
            yield f"{count} pictures, {'with' if has_negatives else 'no'} negatives, draw {seed}", figures


def extend_class(workspace: Workspace) -> Rows:
    pictures, negatives = _draw(workspace, 0), _negatives(workspace)
    store = workspace.fresh("extended-class")
    _add(workspace, store, "ambulance", _subset(workspace, pictures[:15]), *negatives)
    fifty = _subset(workspace, pictures[15:65])
    yield "15 and then 50", _add(workspace, store, "ambulance", fifty, "--extend")
    yield "the 50 alone", _add(workspace, workspace.fresh("extended-class"), "ambulance", fifty, *negatives)


def pothole(workspace: Workspace) -> Rows:
    options = "--base-data", workspace.data / "coco-val128"
    yield "20 epochs", _add(workspace, workspace.fresh("pothole"), "pothole", workspace.data / "pothole", *options)


def bdd(workspace: Workspace) -> Rows:
    """Day and then night as conditions, and day again with its class names capitalised."""
    data, store = workspace.data / "bdd", workspace.fresh("bdd")
    settings = "--base", _base(workspace), f"train.image_size={IMAGE_SIZE}"
    for name in ("day", "night"):
        learned = workspace.learn("add-domain", store, name, data / name, *settings)
        yield name, {"mAP": learned.metrics["map"], "base keeps": learned.metrics["kept_by_base"], "s": learned.seconds}
    tests = {name: data / name for name in TIMES_OF_DAY} | {"coco": workspace.data / "coco-val128"}
    for name, change in cl_ray.evaluate(store, tests, baseline=_base(workspace))["changes"].items():
        yield f"{name} as routed", {"base": change["before"], "store": change["after"]}
    yield "both", {"% of boxes doubled": _doubled(workspace, store)}

    capitalised = workspace.fresh("capitalised", data / "day")
    (capitalised / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [Car, Person, Bicycle, Truck]")
    learned = workspace.learn("add-domain", store := workspace.fresh("bdd-capitalised"), "day", capitalised, *settings)
    yield "day capitalised", {"mAP": learned.metrics["map"], "% of boxes doubled": _doubled(workspace, store)}


def _add(workspace: Workspace, store: Path, name: str, data: Path, *options: object) -> dict[str, Any]:
    """The class is scored on the validation and test splits of its data."""
    settings = () if store.exists() else ("--base", _base(workspace), f"train.image_size={IMAGE_SIZE}")
    learned = workspace.learn("add-class", store, name, data, *settings, *options)
    keys = {"mAP50": "map50", "mAP": "map", "recall": "recall", "COCO mAP lost": "forgetting", "method": "method"}
    figures = {label: learned.metrics[key] for label, key in keys.items() if key in learned.metrics}
    alarms = sum(found.label == name for frame in _traffic(workspace, store) for found in frame)
    return figures | {"false alarms": alarms, "staged": learned.staged, "s": learned.seconds}


def _traffic(workspace: Workspace, store: Path) -> list[Sequence[cl_ray.Detection]]:
    model = cl_ray.load(store)
    return [model.predict(frame).detections for frame in sorted(workspace.data.glob("bdd/*/images/val/*"))]


def _doubled(workspace: Workspace, store: Path) -> float:
    from cl_ray.core.boxes import overlaps

    frames = [frame for frame in _traffic(workspace, store) if frame]
    return 100 * sum(((overlaps(frame, frame) > 0.8).sum(1) > 1).sum() for frame in frames) / sum(map(len, frames))


def _base(workspace: Workspace) -> Path:
    return workspace.inputs / "weights/yolov8n.pt"


def _negatives(workspace: Workspace) -> tuple[str, Path]:
    """BDD's 195 training frames."""
    (folder := workspace.fresh("negatives")).mkdir(parents=True)
    for frame in workspace.data.glob("bdd/*/images/train/*"):
        shutil.copy(frame, folder)
    return "--negatives", folder


def _draw(workspace: Workspace, seed: int) -> list[Path]:
    pictures = sorted(workspace.data.glob("ambulance/train/images/*"))
    return random.Random(seed).sample(pictures, len(pictures))


def _subset(workspace: Workspace, pictures: Sequence[Path]) -> Path:
    """The ambulance dataset with only these pictures to train on."""
    root = workspace.fresh("pictures", workspace.data / "ambulance")
    kept = {picture.stem for picture in pictures}
    for file in root.glob("train/*/*"):
        if file.stem not in kept:
            file.unlink()
    return root
