"""The rows of the table. Each gives lines of it, or a table of its own."""

import json
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.measuring import Line, Side, command, isolated, paired, repeated, side_by_side
from benchmarks.options import CONDITIONS, CONFIG, IMAGE_SIZE, MOST_DOMAINS, WHOLE

OUT = object()
"""Stands for a new, empty folder."""
NEAR = 1.0
"""A class is learned once it is within so many points of `yolo train`."""


def domains(options: Namespace) -> list[Line]:
    """The plain script is spared its autoencoders. The product fits its router, and starts Ray."""
    store, roots = options.work / "domains", [options.camvid / name for name in CONDITIONS]

    def plain() -> Side:
        side, output = command("benchmarks.plain", "train", options.work, options.steps, *roots)
        side.accuracy = float(output)
        return side

    def product() -> Side:
        shutil.rmtree(store, ignore_errors=True)
        settings = f"store={store}", f"data_root={options.camvid}", f"train.steps={options.steps}", WHOLE
        independent = (f"domains.{name}.init=pretrained" for name in CONDITIONS)
        side, output = command("cl_ray", "train", CONFIG, *settings, *independent, "--json")
        side.accuracy = fmean(outcome["metrics"]["miou"] for outcome in json.loads(output)["outcomes"])
        return side

    work = f"four whole networks of {options.steps} steps, command to store"
    return [Line(work, repeated(plain, options.runs), repeated(product, options.runs))]


def train(options: Namespace) -> list[Line]:
    return side_by_side("training", options)


def route(options: Namespace) -> list[Line]:
    return side_by_side("routing", options, isolated("inputs:crowded_store", options))


def segment(options: Namespace) -> Iterator[Line]:
    """The default expert, against the same model on plain PyTorch."""
    store = isolated("inputs:camvid_store", options)
    product = _segmenting(options, store)
    for precision in ("fp32", "bf16"):
        if plain := isolated("segmenting:plain", options, store, precision):
            yield from paired(f"route and segment {{}}; plain in {precision}", plain, product)


def backends(options: Namespace) -> Iterator[Line]:
    """The default expert on each back end, against cl-ray's own on torch."""
    store, usual = isolated("inputs:camvid_store", options), ["480x360"]
    on_torch = isolated("segmenting:product", options, store, "torch", usual)
    for backend in ("openvino", "onnxruntime", "onnxruntime-int8"):
        yield from paired(f"{{}} on {backend}", on_torch, _segmenting(options, store, backend, usual))
    exported = isolated("segmenting:exported", options, isolated("inputs:export_of", options))
    yield from paired("{} on the export's runner", on_torch, exported)


def small(options: Namespace) -> list[Line]:
    """The default expert at 336 pixels, against DeepLabV3+ with ResNet-18 on torch, which is how cl-ray 0.1 ran."""
    whole = isolated("segmenting:product", options, isolated("inputs:whole_store", options), "torch")
    product = _segmenting(options, isolated("inputs:small_store", options))
    return paired("max_size=336 on {}; plain is DeepLabV3+", whole, product)


def _segmenting(options: Namespace, store: Path, backend: str = "auto", sizes: Sequence[str] = ()) -> dict[str, Side]:
    return isolated("segmenting:product", options, isolated("inputs:compiled", store, "dusk", backend), backend, sizes)


def specialist(options: Namespace) -> Iterator[Line]:
    store = isolated("inputs:compiled", isolated("inputs:class_store", options))
    product = isolated("yolo_peers:product", options, store)
    for peer, weights in (("predict", options.base), ("OpenVINO", isolated("yolo_peers:openvino_export", options))):
        plain = isolated("yolo_peers:plain", options, weights)
        yield from paired(f"base and specialist, {{}}; the base alone in Ultralytics' {peer}", plain, product)


def two_models(options: Namespace) -> list[Line]:
    return side_by_side("detecting", options, isolated("inputs:class_store", options))


def serving(options: Namespace) -> list[str]:
    store, image = isolated("inputs:camvid_store", options), min((options.camvid / "day/images/val").iterdir())
    return [
        command("benchmarks.serving", "throughput", "--store", store, "--image", image, "--seconds", options.seconds)[1]
    ]


def startup(options: Namespace) -> Iterator[Line]:
    """The first `predict` finds an empty cache, as on a machine that did not learn the store."""
    store, crowded, weights = isolated("inputs:startup_files", options)
    image, cache = min((options.camvid / "dusk/images/val").iterdir()), options.work / "startup-cache"

    def run(*arguments: object) -> Side:
        return _run(options, *arguments, cache=cache)

    def again(*arguments: object) -> Side:
        return repeated(lambda: run(*arguments), options.repeats)

    for arguments in (("--help",), ("list", store)):
        yield Line(f"cl-ray {arguments[0]}", None, again("cl_ray", *arguments))
    script = again("benchmarks.plain", "predict", weights, OUT, image)
    predict = "cl_ray", "predict", store, image, "--out", OUT
    yield Line("the first cl-ray predict of one image", script, run(*predict))
    yield Line("a second one", script, second := again(*predict))
    yield Line("the same; plain only imports smp", again("benchmarks.importing"), second)
    yield Line("the same on torch", script, again(*predict, "--backend", "torch"))
    yield Line(f"the same among {MOST_DOMAINS} domains", None, again("cl_ray", "predict", crowded, image, "--out", OUT))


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
    yield Line("cl-ray evaluate, dusk", None, product("evaluate", store, f"dusk={options.camvid / 'dusk'}"))
    yield Line("cl-ray export", None, product("export", store, "--out", OUT))


def _run(options: Namespace, *arguments: object, cache: Path | None = None) -> Side:
    with tempfile.TemporaryDirectory(dir=options.work) as out:
        line = (out if argument is OUT else argument for argument in arguments)
        return command(*line, environment={"CL_RAY_CACHE_DIR": str(cache)} if cache else None)[0]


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
