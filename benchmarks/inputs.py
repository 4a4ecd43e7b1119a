"""The frames and stores that the rows run on. Stores are learned once, in the work folder."""

import platform
from argparse import Namespace
from pathlib import Path

import numpy as np

import cl_ray
from benchmarks.options import CONFIG, IMAGE_SIZE, MOST_DOMAINS, WHOLE
from cl_ray.config import RouterSettings, load_config
from cl_ray.core.hardware import Hardware
from cl_ray.core.resizing import resize
from cl_ray.data import list_images, read_image
from cl_ray.engine.jobs import InProcess, Job, Session
from cl_ray.graphs.runtimes import choose_runtime
from cl_ray.learning.jobs import FitRouter
from cl_ray.learning.learn import LearnOptions, learn
from cl_ray.learning.planning import make_plan
from cl_ray.store import Store
from cl_ray.store.changes import publish

ODD_SIZES = ((641, 479), (1279, 721), (333, 517), (1920, 1080), (97, 61), (1001, 1001), (1242, 375))
PART_FRAMES = 5


def machine() -> str:
    import torch

    hardware = Hardware.detect()
    name = torch.cuda.get_device_name() if not hardware.is_cpu else f"{platform.machine()} CPU"
    backend = f"{runtime.name} in {runtime.precision}" if (runtime := choose_runtime(hardware)) else "torch"
    return f"{name}, {torch.get_num_threads()} threads, {hardware.dtype}, torch {torch.__version__}, back end {backend}"


def frames(folder: Path, count: int, *sizes: tuple[int, int]) -> list[np.ndarray]:
    """`count` decoded frames, at each of `sizes` in turn if any are given."""
    images = list_images(str(folder))
    chosen = [read_image(images[index * len(images) // count]) for index in range(count)]
    return [resize(frame, sizes[i % len(sizes)]) if sizes else frame for i, frame in enumerate(chosen)]


def camvid_store(options: Namespace) -> Path:
    return options.store or _dusk_store(options, "camvid")


def small_store(options: Namespace) -> Path:
    return options.small_store or _dusk_store(options, "small", "expert.max_size=336")


def whole_store(options: Namespace) -> Path:
    return options.whole_store or _dusk_store(options, "whole", WHOLE, f"train.steps={options.steps}")


def _dusk_store(options: Namespace, name: str, *overrides: str) -> Path:
    """Of the smallest condition."""
    if not Store(store := options.work / name).exists():
        config = load_config(CONFIG, overrides, {"store": store, "data_root": options.camvid})
        config = config.model_copy(update={"domains": {"dusk": config.domains["dusk"]}})
        learn(make_plan(config), InProcess(), LearnOptions())
    return store


def compiled(store: Path, domain: str | None = None, backend: str = "auto") -> Path:
    """Fills the cache, so that the process that is measured is not charged for the memory that compiling takes."""
    model = cl_ray.load(store, backend=backend)
    model.expert(domain or next(iter(model.domains)))
    return store


def export_of(options: Namespace) -> Path:
    if not (out := options.work / "export").exists():
        cl_ray.export(camvid_store(options), out)
    return out


def class_store(options: Namespace) -> Path:
    """A short run cannot choose its depth, so it is given the one that a full run on ambulances chooses."""
    store = options.class_store or options.work / "classes"
    if not Store(store).exists():
        config = {
            "store": store,
            "expert": {"weights": options.base},
            "specialist": {"depth": "head"},
            "train": {"steps": 5 * options.steps, "image_size": IMAGE_SIZE},
            "new_classes": {options.dataset: {"data": options.class_data}},
        }
        learn(make_plan(load_config(config)), InProcess(), LearnOptions())
    return store


def crowded_store(options: Namespace) -> Path:
    """Fifty domains, one a revision. Each has a router part of its own frames, and all share one expert."""
    source, store = Store(camvid_store(options)), Store(options.work / "crowded")
    if not store.exists():
        manifest, images = source.manifest(), list_images(str(options.camvid / "day/images/train"))
        version = source.live(manifest, "domain")["dusk"]
        for digest in (manifest.router.extractor, *version.tensor_files):
            store.objects.put(source.objects.get(digest))
        store.create(manifest.model_copy(update={"entries": {}, "revision": 1}))
        for number in range(MOST_DOMAINS):
            work = FitRouter(manifest.router, images[number : number + PART_FRAMES], RouterSettings())
            part = work.run(Session(store, Job("part", "", work)), {})["part"]
            publish(store, version.model_copy(update={"name": f"drive {number}", "router_part": part}), None)
    return Path(store.location)


def startup_files(options: Namespace) -> tuple[Path, Path, Path]:
    """The CamVid store, the crowded one, and weights for the plain script, whose time does not depend on them."""
    import torch

    from benchmarks import plain

    torch.save(plain.expert().state_dict(), weights := options.work / "expert.pt")
    return camvid_store(options), crowded_store(options), weights


def with_domains(crowded: Path, count: int) -> str:
    return f"{crowded}@{count + 1}"
