"""A YOLO checkpoint as a model, so that it is scored by the same code as a store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from cl_ray.config import TrainSettings, validate
from cl_ray.inference.model import Model
from cl_ray.io import files
from cl_ray.io.scratch import scratch_folder
from cl_ray.learning.classes import BASE_DOMAIN
from cl_ray.models.yolo.bases import choose_base
from cl_ray.store import Manifest, RouterRecord, Store, StoreLocation, Version
from cl_ray.store.changes import publish


def is_checkpoint(location: StoreLocation) -> bool:
    return files.locate(location).partition("?")[0].endswith(".pt") and not Store(location).exists()


@contextmanager
def plain_yolo(weights: StoreLocation, image_size: int | None) -> Iterator[Model]:
    """The only expert of a temporary store. A name that is no file here may be one of Ultralytics' checkpoints."""
    location = files.locate(weights) if files.is_file(files.locate(weights)) else os.fspath(weights)
    with scratch_folder() as folder:
        store = Store(folder)
        store.create(Manifest(task="detection", router=RouterRecord(kind="statistics")))
        base = choose_base(location, validate(TrainSettings, {"image_size": image_size}), [], store.objects)
        version = Version(
            id=base.weights[:12], name=BASE_DOMAIN, kind="domain", settings={}, inputs={}, networks=(base,)
        )
        publish(store, version, None)
        yield Model(folder)
