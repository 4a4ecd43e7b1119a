import pytest

from cl_ray.config import load_config
from cl_ray.data.scenes import CLASSES
from cl_ray.engine.jobs import InProcess
from cl_ray.tasks.compare import run
from tests.stores import domains


@pytest.fixture(scope="session")
def compare_here():
    """`cl_ray.compare` without Ray."""

    def compare(config, out, *overrides, dry_run=False):
        return run.compare(load_config(config, overrides, {"store": out / "unused"}), str(out), InProcess(), dry_run)

    return compare


@pytest.fixture(scope="session")
def roads(scenes):
    return {
        "classes": CLASSES,
        "expert": {"arch": "fpn", "encoder": "tu-test_resnet", "pretrained": False},
        "router": {"steps": 2},
        "train": {"steps": 2, "batch_size": 2, "image_size": 64},
        "domains": domains(scenes, "day", "night", "rain"),
    }
