"""Small real stores, learned once in this process from generated scenes. Copy one before changing it."""

import shutil

import pytest

from cl_ray.config import load_config
from cl_ray.data.scenes import CLASSES, write_scenes
from cl_ray.engine.jobs import InProcess
from cl_ray.learning.learn import LearnOptions, learn
from cl_ray.learning.planning import make_plan
from cl_ray.learning.requests import defaults_of

WHOLE = {"arch": "deeplabv3plus"}
QUICK = {"classes": CLASSES, "expert": WHOLE, "train": {"steps": 2, "batch_size": 2, "image_size": 64}}


def learn_here(config, *overrides, **options):
    """`cl_ray.train` without Ray. Gives the outcomes by name."""
    loaded = load_config(config, overrides)
    options = LearnOptions(**options, defaults=defaults_of(loaded) if loaded.domains else None)
    return {outcome.name: outcome for outcome in learn(make_plan(loaded, options.extend), InProcess(), options)}


def domains(root, *names):
    return {name: {"data": root / name} for name in names}


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """day, night, fog and rain with masks, each of 24 + 6 frames of 160x128."""
    root = tmp_path_factory.mktemp("scenes")
    for seed, condition in enumerate(("day", "night", "fog", "rain")):
        write_scenes(root / condition, condition, train=24, val=6, seed=seed)
    return root


@pytest.fixture(scope="session")
def box_scenes(tmp_path_factory):
    """day and night with boxes of cars and people, and shuttle with boxes of shuttles."""
    root = tmp_path_factory.mktemp("box-scenes")
    for seed, condition in enumerate(("day", "night")):
        write_scenes(root / condition, condition, train=24, val=6, seed=seed, task="detection")
    write_scenes(root / "shuttle", "day", train=32, val=8, seed=9, task="detection", shuttles=True)
    return root


@pytest.fixture(scope="session")
def segmentation_store(tmp_path_factory, scenes):
    """day and night as whole networks, trained long enough to tell road from sky."""
    store = tmp_path_factory.mktemp("segmentation") / "store"
    train = {"steps": 40, "batch_size": 4}
    learn_here({**QUICK, "store": store, "train": train, "domains": domains(scenes, "day", "night")})
    return store


@pytest.fixture
def store(tmp_path, segmentation_store):
    """A copy of `segmentation_store` to change."""
    return shutil.copytree(segmentation_store, tmp_path / "store")


@pytest.fixture(scope="session")
def yolo_checkpoint(tmp_path_factory):
    """An untrained YOLO11n that knows car and person."""
    from cl_ray.models.yolo.adoption import write_untrained

    return write_untrained("yolo11n.yaml", ("car", "person"), tmp_path_factory.mktemp("yolo") / "base.pt")


@pytest.fixture(scope="session")
def detection_store(tmp_path_factory, box_scenes, yolo_checkpoint):
    """day and night YOLO experts, and the class shuttle."""
    store = tmp_path_factory.mktemp("detection") / "store"
    config = {
        "store": store,
        "expert": {"weights": yolo_checkpoint, "depth": "all"},
        "specialist": {"depth": "all"},
        "train": {"steps": 100, "batch_size": 4, "image_size": 128, "lr": 0.004, "mosaic": 0},
        "domains": {
            "day": {"data": box_scenes / "day"},
            "night": {"data": box_scenes / "night", "init": "day", "train": {"steps": 20}},
        },
        "new_classes": domains(box_scenes, "shuttle"),
    }
    learn_here(config)
    return store
