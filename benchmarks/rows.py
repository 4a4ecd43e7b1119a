"""The rows of the table. Each gives lines of it, or a table of its own."""

import json
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from statistics import fmean

from benchmarks.measuring import Line, Side, command, isolated, repeated, side_by_side
from benchmarks.options import CONDITIONS, CONFIG, IMAGE_SIZE, MOST_DOMAINS

OUT = object()
"""Stands for a new, empty folder."""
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
    image = min((options.camvid / "day/images/val").iterdir())

    def warm(*arguments: object) -> Side:
        return repeated(lambda: _run(options, *arguments), options.repeats)

    for arguments in (("--help",), ("list", store)):
        yield Line(f"cl-ray {arguments[0]}, cold", None, _run(options, "cl_ray", *arguments, cold=True))
        yield Line(f"cl-ray {arguments[0]}, warm", None, warm("cl_ray", *arguments))
    sides = ("benchmarks.plain", "predict", weights, OUT, image), ("cl_ray", "predict", store, image, "--out", OUT)
    yield Line("cl-ray predict one image, cold", *(_run(options, *side, cold=True) for side in sides))
    yield Line("cl-ray predict one image, warm", *(warm(*side) for side in sides))
    yield Line(f"the same among {MOST_DOMAINS} domains", None, warm("cl_ray", "predict", crowded, image, "--out", OUT))


def commands(options: Namespace) -> Iterator[Line]:
    """Whole commands. The plain script is spared its router."""
    store, _, weights = isolated("inputs:startup_files", options)
    day, tenfold = options.camvid / "day", options.work / "tenfold"
    images = sorted((folder := day / "images/val").iterdir())
    for copy in range(10):
        shutil.copytree(folder, tenfold / str(copy))

    def product(*arguments: object) -> Side:
        return _run(options, "cl_ray", *arguments)

    script = _run(options, "benchmarks.plain", "predict", weights, OUT, *images)
    yield Line(f"cl-ray predict {len(images)} images", script, product("predict", store, folder, "--out", OUT))
    yield Line(f"cl-ray predict {10 * len(images)} images", None, product("predict", store, tenfold, "--out", OUT))
    yield Line(f"cl-ray sample {10 * len(images)} images", None, product("sample", tenfold, "--out", OUT))
    yield Line("cl-ray evaluate, day", None, product("evaluate", store, f"day={day}"))
    yield Line("cl-ray export", None, product("export", store, "--out", OUT))


def _run(options: Namespace, *arguments: object, cold: bool = False) -> Side:
    with tempfile.TemporaryDirectory(dir=options.work) as out, tempfile.TemporaryDirectory() as bytecode:
        line = (out if argument is OUT else argument for argument in arguments)
        return command(*line, environment={"PYTHONPYCACHEPREFIX": bytecode} if cold else None)[0]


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
