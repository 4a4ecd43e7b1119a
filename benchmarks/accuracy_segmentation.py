"""Experiments on CamVid's four drives. Every score is on their validation frames, which decide nothing."""

import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import yaml
from PIL import Image

import cl_ray
from benchmarks.options import CONDITIONS, CONFIG
from benchmarks.workspace import Learned, Rows, Workspace
from cl_ray.data.splitting import spread

CLASSES = yaml.safe_load(CONFIG.read_text())["classes"]
UNLABELLED = len(CLASSES)
LABELS = f"classes=[{','.join(CLASSES)}]", f"ignore=[{UNLABELLED}]"
ADDED = ("bicyclist", "car", "sign")


def conditions(workspace: Workspace) -> Rows:
    for seed in workspace.seeds:
        store = workspace.fresh(f"camvid-{seed}")
        learned = _train(workspace, store, f"train.seed={seed}", cold=not seed)
        _, *parts = sorted((file.stat().st_size for file in store.rglob("*") if file.is_file()), reverse=True)
        costs = {"s": learned.seconds, "staged": learned.staged, "MB a domain": sum(parts) / len(CONDITIONS) / 1e6}
        yield f"seed {seed}", _scores(workspace, store) | costs


def orders(workspace: Workspace) -> Rows:
    """One command for each domain, whose data is deleted afterwards."""
    for order in (CONDITIONS, CONDITIONS[::-1]):
        store, staged = workspace.fresh("in-order", _day(workspace) if order[0] == "day" else None), 0
        for name in order[order[0] == "day" :]:
            data = _subset(workspace, _frames(workspace, name))
            staged += workspace.learn("add-domain", store, name, data, *LABELS).staged
            shutil.rmtree(data)
        yield " then ".join(order), _scores(workspace, store) | {"staged": staged}


def joint(workspace: Workspace) -> Rows:
    """The same model, trained on all the frames at once."""
    frames = [frame for name in CONDITIONS for frame in _frames(workspace, name)]
    workspace.learn("add-domain", store := workspace.fresh("joint"), "all", _subset(workspace, frames), *LABELS)
    yield f"{len(frames)} frames", _scores(workspace, store)


def few_frames(workspace: Workspace) -> Rows:
    """After day, each other condition from evenly spaced frames."""
    later = CONDITIONS[1:]
    yield "0 frames", _scores(workspace, _day(workspace), later)
    for count in (5, 20):
        store, runs = workspace.fresh(f"few-{count}", _day(workspace)), []
        for name in later:
            data = _subset(workspace, _frames(workspace, name, count))
            runs.append(workspace.learn("add-domain", store, name, data, cold=True))
        costs = {"s": [run.seconds for run in runs], "staged": sum(run.staged for run in runs)}
        yield f"{count} frames", _scores(workspace, store, later) | costs


def small(workspace: Workspace) -> Rows:
    learned = _train(workspace, store := workspace.fresh("camvid-336"), "expert.max_size=336", cold=True)
    yield "expert.max_size=336", _scores(workspace, store) | {"s": learned.seconds}


def extend(workspace: Workspace) -> Rows:
    frames = _frames(workspace, "dusk")
    half = len(frames) // 2
    for label, parts in (("at once", [frames]), ("in halves", [frames[:half], frames[half:]])):
        store = workspace.fresh("extended", _day(workspace))
        for number, part in enumerate(parts):
            workspace.learn("add-domain", store, "dusk", _subset(workspace, part), *["--extend"] * number)
        yield f"dusk {label}", _scores(workspace, store, ["dusk"])


def mask_classes(workspace: Workspace) -> Rows:
    """Day and dusk are learned with three classes ignored. Each is then added from 20 of day's frames."""
    ignored = [CLASSES.index(name) for name in ADDED]
    kept = [name for name in CLASSES if name not in ADDED]
    values = np.full(256, 255, np.uint8)
    values[[CLASSES.index(name) for name in kept]] = range(len(kept))
    without = workspace.fresh("without-classes")
    for name in CONDITIONS[:2]:
        data = _subset(workspace, _frames(workspace, name), values)
        workspace.learn("add-domain", without, name, data, f"classes=[{','.join(kept)}]", "ignore=[255]")

    def iou(store: Path, name: str) -> dict[str, float]:
        """Against the full labels, in which the three classes count."""
        data = {"test": workspace.data / "camvid" / name}
        return cl_ray.evaluate(store, data, classes=CLASSES, ignore=[UNLABELLED])["domains"]["test"]["iou"]

    before = fmean(map(iou(without, "day").get, kept))
    for label, value in zip(ADDED, ignored, strict=True):
        showing = [frame for frame in _frames(workspace, "day") if (_mask(frame) == value).any()]
        data = _subset(workspace, [showing[i] for i in spread(len(showing), 20)], np.arange(256) == value)
        store = workspace.fresh(f"with-{label}", without)
        learned = workspace.learn("add-class", store, label, data, f"classes=[background,{label}]", cold=True)
        day, dusk = iou(store, "day"), iou(store, "dusk")
        others = {"others before": before, "others after": fmean(map(day.get, kept))}
        yield label, {"day": day[label], "dusk": dusk[label], **others, "s": learned.seconds}


def memory(workspace: Workspace) -> Rows:
    """200 of day's frames, and ten copies of them. Only the peak is wanted, so the decoder takes few steps."""
    for copies in (1, 10):
        data = _subset(workspace, _frames(workspace, "day", 200))
        for file, copy in itertools.product(list(data.glob("*/train/*")), range(1, copies)):
            file.with_name(f"{copy}-{file.name}").hardlink_to(file)
        learned = workspace.learn("add-domain", workspace.fresh("memory"), "day", data, *LABELS, "train.steps=200")
        yield f"{200 * copies} frames", {"peak MB": learned.megabytes}


def _train(workspace: Workspace, store: Path, *settings: str, cold: bool) -> Learned:
    data_root = workspace.data / "camvid"
    return workspace.learn("train", CONFIG, f"store={store}", f"data_root={data_root}", *settings, cold=cold)


def _day(workspace: Workspace) -> Path:
    """A store of day alone, which several experiments start from."""
    if not (store := workspace.work / "day").exists():
        workspace.learn("add-domain", store, "day", _subset(workspace, _frames(workspace, "day")), *LABELS)
    return store


def _frames(workspace: Workspace, name: str, count: int | None = None) -> list[Path]:
    frames = sorted((workspace.data / "camvid" / name / "images/train").iterdir())
    return [frames[index] for index in spread(len(frames), count or len(frames))]


def _mask(frame: Path) -> np.ndarray:
    return np.asarray(Image.open(frame.parents[2] / "masks" / frame.parent.name / f"{frame.stem}.png"))


def _subset(workspace: Workspace, frames: Sequence[Path], values: np.ndarray | None = None) -> Path:
    """A dataset of these training frames, with their mask values looked up in `values`.

    Of more than 20 frames cl-ray would hold some out for its report, so they come with a few validation frames.
    """
    root, validation = workspace.fresh("frames"), sorted((frames[0].parent.parent / "val").iterdir())
    for split, files in (("train", frames), ("val", validation[:2] if len(frames) > 20 else [])):
        for frame in files:
            for part in ("images", "masks"):
                (root / part / split).mkdir(parents=True, exist_ok=True)
            shutil.copy(frame, root / "images" / split)
            mask = _mask(frame) if values is None else values[_mask(frame)].astype(np.uint8)
            Image.fromarray(mask).save(root / "masks" / split / f"{frame.stem}.png")
    return root


def _scores(workspace: Workspace, store: Path, names: Sequence[str] = CONDITIONS) -> dict[str, Any]:
    scores = cl_ray.evaluate(store, {name: workspace.data / "camvid" / name for name in names})["domains"]
    means = {"mean": "miou", "given": "miou_given", "% to own": "routing_accuracy", "% unknown": "unknown"}
    return {name: scores[name]["miou"] for name in names} | {
        label: fmean(score[key] for score in scores.values())
        for label, key in means.items()
        if all(key in score for score in scores.values())
    }
