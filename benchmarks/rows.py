"""The rows of the table. Each gives lines of it, or a table of its own."""

import json
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from statistics import fmean

from benchmarks.measuring import Line, Side, command, isolated, repeated, side_by_side
from benchmarks.options import CONDITIONS, CONFIG, IMAGE_SIZE, MOST_DOMAINS

NEAR = 1.0
"""A class is learned once it is within so many points of `yolo train`."""


def domains(options: Namespace) -> list[Line]:
    """The plain script is spared its autoencoders. The product fits its router, and starts Ray."""
    store, roots = options.work / "camvid", [options.camvid / name for name in CONDITIONS]

    def plain() -> Side:
        side, output = command("benchmarks.plain", "train", options.work, options.steps, *roots)
        side.accuracy = float(output)
        return side

    def product() -> Side:
        shutil.rmtree(store, ignore_errors=True)
        settings = f"store={store}", f"data_root={options.camvid}", f"train.steps={options.steps}"
        independent = (f"domains.{name}.init=pretrained" for name in CONDITIONS)
        side, output = command("cl_ray", "train", CONFIG, *settings, *independent, "--json")
        side.accuracy = fmean(outcome["metrics"]["miou"] for outcome in json.loads(output)["outcomes"])
        return side

    work = f"four domains of {options.steps} steps, command to store"
    return [Line(work, repeated(plain, options.runs), repeated(product, options.runs))]


def train(options: Namespace) -> list[Line]:
    return side_by_side("training", options)


def route(options: Namespace) -> list[Line]:
    return side_by_side("routing", options, isolated("inputs:crowded_store", options))


def segment(options: Namespace) -> list[Line]:
    crowded = isolated("inputs:crowded_store", options) if options.large else None
    return side_by_side("segmenting", options, isolated("inputs:camvid_store", options), crowded)


def specialist(options: Namespace) -> list[Line]:
    return side_by_side("detecting", options, isolated("inputs:class_store", options))


def serving(options: Namespace) -> list[str]:
    store, image = isolated("inputs:camvid_store", options), min((options.camvid / "day/images/val").iterdir())
    return [
        command("benchmarks.serving", "throughput", "--store", store, "--image", image, "--seconds", options.seconds)[1]
    ]


def startup(options: Namespace) -> Iterator[Line]:
    """Cold is with no compiled bytecode, as after some installs. The files are in the page cache either way."""
    store, crowded, weights = isolated("inputs:startup_files", options)
    folder = options.camvid / "day/images/val"
    image = min(folder.iterdir())

    def run(*arguments: object, cold: bool = False) -> Side:
        with tempfile.TemporaryDirectory(dir=options.work) as scratch:
            out = ("--out", f"{scratch}/out") if arguments[:2] == ("cl_ray", "predict") else ()
            return command(*arguments, *out, environment={"PYTHONPYCACHEPREFIX": scratch} if cold else None)[0]

    def warm(*arguments: object) -> Side:
        return repeated(lambda: run(*arguments), options.repeats)

    for arguments in (("--help",), ("list", store)):
        yield Line(f"cl-ray {arguments[0]}, cold", None, run("cl_ray", *arguments, cold=True))
        yield Line(f"cl-ray {arguments[0]}, warm", None, warm("cl_ray", *arguments))
    script, predict = ("benchmarks.plain", "predict", weights, image, options.work / "mask.png"), ("cl_ray", "predict")
    yield Line("cl-ray predict one image, cold", run(*script, cold=True), run(*predict, store, image, cold=True))
    yield Line("cl-ray predict one image, warm", warm(*script), warm(*predict, store, image))
    yield Line(f"cl-ray predict one image, {MOST_DOMAINS} domains", None, run(*predict, crowded, image))
    yield Line(f"cl-ray predict {len(list(folder.iterdir()))} images", None, run(*predict, store, folder))


def new_class(options: Namespace) -> Iterator[Line]:
    """Each rung is a whole `add-class`, the search for depth included. The first near enough gives the time."""
    plain, epochs = isolated("stock_yolo:train", options), options.epochs
    yield Line(f"yolo train, {options.dataset}", plain, None)
    ladder = [max(1, epochs // part) for part in (4, 2, 1)] if options.ladder is None else options.ladder
    for rung in sorted(set(ladder)):
        arguments = options.work / f"class-{rung}", options.dataset, options.class_data, "--base", options.base
        settings = f"train.epochs={rung}", f"train.image_size={IMAGE_SIZE}"
        side, output = command("cl_ray", "add-class", *arguments, *settings, "--json")
        metrics = json.loads(output)["outcomes"][-1]["metrics"]
        side.accuracy = metrics["map"]
        is_near = metrics["map"] >= plain.accuracy - NEAR
        work = f"add-class, {rung} epochs, depth {metrics['depth']}: {'within' if is_near else 'short by over'} a point"
        yield Line(work, plain if is_near else None, side)
        if is_near:
            return
