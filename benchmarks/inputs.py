"""The frames and stores that the rows run on. Stores are learned once, in the work folder."""

import platform
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch

from benchmarks.options import CONFIG, IMAGE_SIZE, LARGE, MOST_DOMAINS
from cl_ray.config import RouterSettings, load_config
from cl_ray.core.hardware import Hardware
from cl_ray.core.resizing import resize
from cl_ray.data import list_images, read_image
from cl_ray.engine.jobs import InProcess, Job, Session
from cl_ray.learning.jobs import FitRouter
from cl_ray.learning.learn import LearnOptions, learn
from cl_ray.learning.planning import make_plan
from cl_ray.store import Network, Store
from cl_ray.store.changes import publish

ODD_SIZES = ((641, 479), (1279, 721), (333, 517), (1920, 1080), (97, 61), (1001, 1001), (1242, 375))
PART_FRAMES = 5


def machine() -> str:
    hardware = Hardware.detect()
    name = torch.cuda.get_device_name() if not hardware.is_cpu else f"{platform.machine()} CPU"
    return f"{name}, {torch.get_num_threads()} threads, {hardware.dtype}, torch {torch.__version__}"


def frames(folder: Path, count: int, *sizes: tuple[int, int]) -> list[np.ndarray]:
    """`count` decoded frames, at each of `sizes` in turn if any are given."""
    images = list_images(str(folder))
    chosen = [read_image(images[index * len(images) // count]) for index in range(count)]
    return [resize(frame, sizes[i % len(sizes)]) if sizes else frame for i, frame in enumerate(chosen)]


def camvid_store(options: Namespace) -> Path:
    store = options.store or options.work / "camvid"
    if not Store(store).exists():
        settings = {"store": store, "data_root": options.camvid, "train": {"steps": options.steps}}
        learn(make_plan(load_config(CONFIG, (), settings)), InProcess(), LearnOptions())
    return store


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
    """Fifty domains, one a revision. Each has a router part of its own frames, and all share one expert.

    With --large that is an untrained DeepLabV3-R101: weights do not change its time.
    """
    source, store = Store(camvid_store(options)), Store(options.work / "crowded")
    if not store.exists():
        manifest, images = source.manifest(), list_images(str(options.camvid / "day/images/train"))
        version = source.live(manifest, "domain")["day"]
        for digest in filter(None, (manifest.router.extractor, version.networks[0].weights)):
            store.objects.put(source.objects.get(digest))
        if options.large:
            version = version.model_copy(update={"networks": (_large_expert(version.networks[0], store),)})
        store.create(manifest.model_copy(update={"entries": {}, "revision": 1}))
        for number in range(MOST_DOMAINS):
            work = FitRouter(manifest.router, images[number : number + PART_FRAMES], RouterSettings())
            part = work.run(Session(store, Job("part", "", work)), {})["part"]
            publish(store, version.model_copy(update={"name": f"drive {number}", "router_part": part}), None)
    return Path(store.location)


def startup_files(options: Namespace) -> tuple[Path, Path, Path]:
    """The CamVid store, the crowded one, and the day expert's weights as a plain script would have saved them."""
    store, weights = Store(location := camvid_store(options)), options.work / "expert.pt"
    torch.save(store.objects.get_tensors(store.live(store.manifest(), "domain")["day"].networks[0].weights), weights)
    return location, crowded_store(options), weights


def with_domains(crowded: Path, count: int) -> str:
    return f"{crowded}@{count + 1}"


def _large_expert(like: Network, store: Store) -> Network:
    from cl_ray.models.smp.network import Segmenter

    architecture = {**like.architecture, "arch": "deeplabv3", "encoder": "tu-resnet101"}
    preprocessing = {**like.preprocessing, "long_side": max(LARGE)}
    torch.manual_seed(0)
    weights = store.objects.put_tensors(Segmenter(architecture, preprocessing).smp.state_dict())
    return like.model_copy(update={"architecture": architecture, "preprocessing": preprocessing, "weights": weights})
